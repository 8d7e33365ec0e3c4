// Pan and zoom. The view is a centre, in the picture's points, and a scale, in pixels per point.

const IS_EMBEDDED = window.parent !== window; // in a notebook, say, whose own scrolling must go on

class Camera {
  static READABLE = 0.95; // the scale below which the camera follows the steps instead of fitting
  static SMALLEST_PAIR = 0.7; // how far it will zoom out to show both ends of an arrow
  static LARGEST_FIT = 2;
  static MARGIN = 12; // pixels

  constructor(frame) {
    this.frame = frame;
    this.svg = frame.querySelector("svg");
    const { width, height } = this.svg.viewBox.baseVal;
    this.size = { width, height };
    // Graphviz shrinks a very wide picture, which leaves its text that much smaller.
    this.shrunk = this.svg.querySelector("g").transform.baseVal.consolidate().matrix.a;
    this.pointers = new Map(); // where each finger, or the mouse, was last seen while down
    this.travelled = 0;
    this.home();

    frame.style.touchAction = IS_EMBEDDED ? "pan-y" : "none";
    frame.addEventListener("wheel", (event) => {
      // A pinch on a trackpad arrives as a wheel with Ctrl.
      if (IS_EMBEDDED && !event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const turn = event.deltaY * (event.ctrlKey ? 4 : 1);
      this.zoom(Math.exp(-Math.max(-100, Math.min(100, turn)) / 400), event);
    }, { passive: false });
    frame.addEventListener("pointerdown", (event) => {
      if (event.isPrimary) this.pointers.clear(), this.travelled = 0;
      if (event.button === 0) this.pointers.set(event.pointerId, event);
    });
    addEventListener("pointermove", (event) => this.move(event));
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, (event) => this.pointers.delete(event.pointerId));
    }
  }

  get dragged() {
    return this.travelled > 4;
  }

  // The scale at which so many points just fill the frame.
  scaleFor({ width, height }, margin = 0) {
    const { clientWidth, clientHeight } = this.frame;
    const fits = Math.min((clientWidth - 2 * margin) / width, (clientHeight - 2 * margin) / height);
    return fits > 0 ? fits : 1; // a frame that is hidden has no size yet
  }

  fittingScale() {
    return Math.min(Camera.LARGEST_FIT, this.scaleFor(this.size));
  }

  fit() {
    this.chosenScale = this.fittingScale();
    this.look(this.size.width / 2, this.size.height / 2, this.chosenScale);
  }

  // The whole graph if that can be read, and else its beginning.
  home() {
    const readable = Camera.READABLE / this.shrunk;
    if (this.fittingScale() >= 0.8 * readable) return this.fit();
    const first = (pixels, points) => Math.min(pixels / readable, points) / 2;
    const { clientWidth, clientHeight } = this.frame;
    this.chosenScale = readable;
    this.look(first(clientWidth, this.size.width), first(clientHeight, this.size.height), readable);
  }

  look(x, y, scale) {
    Object.assign(this, { x, y, scale });
    const [width, height] = [this.frame.clientWidth / scale, this.frame.clientHeight / scale];
    this.svg.setAttribute("viewBox", `${x - width / 2} ${y - height / 2} ${width} ${height}`);
  }

  // Where a place on the screen lies from the middle of the frame, in pixels.
  offset({ clientX, clientY }) {
    const frame = this.frame.getBoundingClientRect();
    return [clientX - frame.x - frame.width / 2, clientY - frame.y - frame.height / 2];
  }

  // The point under the pointer stays where it is.
  zoom(factor, pointer) {
    const scale = Math.max(this.fittingScale() / 2, Math.min(8 / this.shrunk, this.scale * factor));
    const [dx, dy] = pointer ? this.offset(pointer) : [0, 0];
    const shift = 1 / this.scale - 1 / scale;
    this.chosenScale = scale;
    this.look(this.x + dx * shift, this.y + dy * shift, scale);
  }

  // One pointer drags. Of two, the one that moves zooms about the one that stays.
  move(event) {
    const before = this.pointers.get(event.pointerId);
    if (!before) return;
    this.pointers.set(event.pointerId, event);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.travelled += distance(before, event);
    const other = [...this.pointers.values()].find((pointer) => pointer !== event);
    if (other) return this.zoom(distance(event, other) / distance(before, other) || 1, other);
    const [dx, dy] = [event.clientX - before.clientX, event.clientY - before.clientY];
    this.look(this.x - dx / this.scale, this.y - dy / this.scale, this.scale);
  }

  // The rectangle round some elements, in the picture's points.
  around(...elements) {
    const boxes = elements.map((element) => element.getBoundingClientRect());
    const corner = (pick, x, y) => {
      const [clientX, clientY] = [x, y].map((side) => pick(...boxes.map((box) => box[side])));
      const [dx, dy] = this.offset({ clientX, clientY });
      return [this.x + dx / this.scale, this.y + dy / this.scale];
    };
    const [left, top] = corner(Math.min, "left", "top");
    const [right, bottom] = corner(Math.max, "right", "bottom");
    return { left, top, right, bottom, width: right - left, height: bottom - top };
  }

  // Bring `lit` wholly into view, and `other` too if both can be read at once.
  show(lit, other = lit) {
    if (!this.frame.clientWidth) return;
    const [alone, both] = [this.around(lit), this.around(lit, other)];
    const smallest = Math.min(this.chosenScale, Camera.SMALLEST_PAIR / this.shrunk);
    const area = this.scaleFor(both, Camera.MARGIN) >= smallest ? both : alone;
    const scale = Math.min(this.chosenScale, this.scaleFor(area, Camera.MARGIN));
    // Move no further than it takes. A move leaves room beyond, so that the next step needs none.
    const centre = (now, low, high, pixels) => {
      const half = pixels / scale / 2;
      if (low >= now - half && high <= now + half) return now;
      const room = Math.min(half / 2, half - (high - low) / 2);
      return low < now - half ? low - room + half : high + room - half;
    };
    const { clientWidth, clientHeight } = this.frame;
    const x = centre(this.x, area.left, area.right, clientWidth);
    this.look(x, centre(this.y, area.top, area.bottom, clientHeight), scale);
  }
}
