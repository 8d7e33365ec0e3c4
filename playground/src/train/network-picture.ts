// Where the units and edges of a network go, and how they are painted.

import { clamp } from "../format.ts";
import type { Palette } from "../theme.ts";
import * as painting from "./painting.ts";
import type { Run } from "./session.ts";

export type EdgeView = "gradients" | "weights";

/** A weight: `to` is a unit of the layer, and `from` one of the column before it. */
export interface Edge {
  layer: number;
  to: number;
  from: number;
}

const LARGEST_UNIT = 38; // pixels
const NAME_ROOM = 0.25; // of a column, by which a file's inputs and outputs make way for their names

/** The square of each unit, column by column. */
export function layOut(run: Run, width: number, height: number): painting.Box[][] {
  const columns = run.snapshot.responses;
  const columnWidth = width / columns.length;
  return columns.map((units, column) => {
    const pitch = Math.min((height - 4) / units.length, 1.5 * LARGEST_UNIT);
    const size = Math.min(LARGEST_UNIT, 0.86 * pitch, 0.42 * columnWidth);
    const inwards = +(column === 0) - +(column === columns.length - 1);
    const middle = 0.5 + (run.settings.data === "file" ? NAME_ROOM * inwards : 0);
    return units.map((_, row) => ({
      x: (column + middle) * columnWidth - size / 2,
      y: height / 2 + (row - (units.length - 1) / 2) * pitch - size / 2,
      width: size,
      height: size,
    }));
  });
}

export function unitAt(boxes: painting.Box[][], x: number, y: number): [number, number] | null {
  for (const [column, units] of boxes.entries()) {
    const row = units.findIndex(
      (box) => x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height,
    );
    if (row >= 0) return [column, row];
  }
  return null;
}

export function edgeAt(boxes: painting.Box[][], x: number, y: number): Edge | null {
  let [nearest, distance]: [Edge | null, number] = [null, 7];
  for (const edge of edgesOf(boxes)) {
    const [x1, y1, x2, y2] = endsOf(boxes, edge);
    if (x < x1 || x > x2) continue;
    const t = (x - x1) / (x2 - x1);
    const gap = Math.abs(y1 + (y2 - y1) * t * t * (3 - 2 * t) - y);
    if (gap < distance) [nearest, distance] = [edge, gap];
  }
  return nearest;
}

export function numbersOn(run: Run, { layer, to, from }: Edge) {
  const { weights, gradients } = run.snapshot.layers[layer];
  const at = to * run.snapshot.responses[layer].length + from;
  return { weight: weights[at], gradient: gradients?.[at] };
}

export function paintNetwork(
  pen: painting.Pen,
  boxes: painting.Box[][],
  run: Run,
  options: { view: EdgeView; edge: Edge | null; unit: number[] | null; palette: Palette },
) {
  const { palette } = options;
  const heaviest = Math.max(1, ...run.snapshot.layers.map((x) => painting.largestSize(x.weights)));
  const lines = edgesOf(boxes).map((edge) => {
    const { weight, gradient } = numbersOn(run, edge);
    if (options.view === "gradients" && gradient !== undefined) {
      const strength = painting.logPosition(gradient) ** 2;
      return { edge, strength, colour: painting.gradientColour(gradient, palette) };
    }
    const strength = clamp(Math.abs(weight) / heaviest, 0, 1) || 0;
    return { edge, strength, colour: weight < 0 ? palette.negative : palette.positive };
  });
  for (const { edge, strength, colour } of lines.sort((a, b) => a.strength - b.strength)) {
    // Where many edges share the room, all are thinner, and the weak ones fade.
    const crowd = boxes[edge.layer].length * boxes[edge.layer + 1].length;
    const room = clamp(7 / Math.sqrt(crowd), 0.4, 1);
    pen.strokeStyle = colour;
    pen.lineWidth = (0.9 + 5 * strength) * room;
    pen.globalAlpha = Math.min(0.6 * room + strength, 1);
    strokeEdge(pen, boxes, edge);
  }
  pen.globalAlpha = 1;
  if (options.edge) {
    pen.strokeStyle = palette.ink;
    pen.lineWidth = 3;
    strokeEdge(pen, boxes, options.edge);
  }
  for (const [column, units] of boxes.entries()) {
    for (const [row, box] of units.entries()) {
      const isChosen = `${options.unit}` === `${column},${row}`;
      paintUnit(pen, box, run.snapshot.responses[column][row], run, isChosen, palette);
    }
  }
  paintNames(pen, boxes, run, palette);
}

/** The names of the outputs: the classes, or what the only output stands for. */
export function outputNames({ scene, snapshot }: Run): string[] {
  if (!scene.classes.length) return [scene.target];
  return snapshot.responses.at(-1)?.length === 1 ? [scene.classes[1]] : scene.classes;
}

function paintUnit(
  pen: painting.Pen,
  box: painting.Box,
  response: Float64Array,
  { scene }: Run,
  isChosen: boolean,
  palette: Palette,
) {
  const largest = painting.largestSize(response) || 1;
  const outline = new Path2D();
  outline.roundRect(box.x, box.y, box.width, box.height, box.width / 6);
  pen.save();
  pen.clip(outline);
  if (scene.isCurve) {
    pen.fillStyle = palette.paper;
    pen.fill(outline);
    pen.strokeStyle = palette.positive;
    pen.lineWidth = 1.8;
    painting.strokeCurve(pen, box, response, [-1.25 * largest, 1.25 * largest]);
  } else {
    const scale = (value: number) => (0.85 * value) / largest;
    painting.paintField(pen, box, response, scene.axes.length === 1, scale, palette);
  }
  pen.restore();
  pen.strokeStyle = isChosen ? palette.ink : palette.muted;
  pen.lineWidth = isChosen ? 2.5 : 0.8;
  pen.stroke(outline);
}

function paintNames(pen: painting.Pen, boxes: painting.Box[][], run: Run, palette: Palette) {
  const [inputs, outputs] = [boxes[0], boxes[boxes.length - 1]];
  pen.font = painting.font(12);
  pen.fillStyle = palette.ink;
  pen.textBaseline = "middle";
  const write = (name: string, box: painting.Box, x: number, room: number) => {
    const letters = Array.from(name);
    const shortened = (n: number) =>
      `${letters.slice(0, n).join("")}…${letters.slice(-n).join("")}`;
    let text = name;
    const longest = Math.min(Math.floor(letters.length / 2) - 1, 12);
    for (let n = longest; n > 0 && pen.measureText(text).width > room; n--) text = shortened(n);
    if (box.height >= 10) pen.fillText(text, x, box.y + box.height / 2, room);
  };
  pen.textAlign = "right";
  for (const [row, box] of inputs.entries())
    write(run.scene.inputs[row], box, box.x - 6, box.x - 8);
  pen.textAlign = "left";
  const names = outputNames(run);
  for (const [row, box] of outputs.entries()) {
    const x = box.x + box.width + 6;
    write(names[row], box, x, pen.canvas.clientWidth - x - 2);
  }
}

function edgesOf(boxes: painting.Box[][]): Edge[] {
  return boxes
    .slice(1)
    .flatMap((units, layer) =>
      units.flatMap((_, to) => boxes[layer].map((_, from) => ({ layer, to, from }))),
    );
}

function endsOf(boxes: painting.Box[][], { layer, to, from }: Edge): number[] {
  const [a, b] = [boxes[layer][from], boxes[layer + 1][to]];
  return [a.x + a.width, a.y + a.height / 2, b.x, b.y + b.height / 2];
}

/** With its handles at thirds, the curve is y = 3t² - 2t³ of x, which `edgeAt` counts on. */
function strokeEdge(pen: painting.Pen, boxes: painting.Box[][], edge: Edge) {
  const [x1, y1, x2, y2] = endsOf(boxes, edge);
  const third = (x2 - x1) / 3;
  pen.beginPath();
  pen.moveTo(x1, y1);
  pen.bezierCurveTo(x1 + third, y1, x2 - third, y2, x2, y2);
  pen.stroke();
}
