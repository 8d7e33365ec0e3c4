// Pan and zoom. The view is a centre, in the picture's points, and a scale, in pixels per point.

class Camera {
  static READABLE = 0.95; // the scale below which the camera follows the steps instead of fitting
  static LARGEST_FIT = 2;

  constructor(frame) {
    this.frame = frame;
    this.svg = frame.querySelector("svg");
    const { width, height } = this.svg.viewBox.baseVal;
    this.size = { width, height };
    // Graphviz shrinks a very wide picture, which leaves its text that much smaller.
    this.shrunk = this.svg.querySelector("g").transform.baseVal.consolidate().matrix.a;
    this.dragged = false;
    this.home();

    frame.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-Math.max(-100, Math.min(100, event.deltaY)) / 400), event);
    }, { passive: false });
    frame.addEventListener("pointerdown", (event) => this.drag(event));
  }

  fittingScale() {
    const { clientWidth, clientHeight } = this.frame;
    const fits = Math.min(clientWidth / this.size.width, clientHeight / this.size.height);
    return Math.min(Camera.LARGEST_FIT, fits) || 1; // a frame that is hidden has no size yet
  }

  fit() {
    this.look(this.size.width / 2, this.size.height / 2, this.fittingScale());
  }

  // The whole graph if that can be read, and else its beginning.
  home() {
    const readable = Camera.READABLE / this.shrunk;
    if (this.fittingScale() >= 0.8 * readable) return this.fit();
    const first = (pixels, points) => Math.min(pixels / readable, points) / 2;
    const { clientWidth, clientHeight } = this.frame;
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
    this.look(this.x + dx * shift, this.y + dy * shift, scale);
  }

  drag(start) {
    const { x, y } = this;
    const dragging = new AbortController();
    const { signal } = dragging;
    this.dragged = false;
    addEventListener("pointermove", (event) => {
      const [dx, dy] = [event.clientX - start.clientX, event.clientY - start.clientY];
      this.dragged ||= Math.hypot(dx, dy) > 4;
      if (this.dragged) this.look(x - dx / this.scale, y - dy / this.scale, this.scale);
    }, { signal });
    for (const end of ["pointerup", "pointercancel"]) {
      addEventListener(end, () => dragging.abort(), { signal });
    }
  }

  // Move no further than it takes to bring `element` into view, with a margin.
  show(element) {
    const box = element.getBoundingClientRect();
    const frame = this.frame.getBoundingClientRect();
    const needed = (low, high, margin) =>
      box[low] < frame[low] ? box[low] - frame[low] - margin
      : box[high] > frame[high] ? box[high] - frame[high] + margin
      : 0;
    const dx = needed("left", "right", frame.width / 4);
    const dy = needed("top", "bottom", frame.height / 8);
    this.look(this.x + dx / this.scale, this.y + dy / this.scale, this.scale);
  }
}
