// Colours and small pictures, shared by the network and the plot.

import { clamp } from "../format.ts";
import type { Palette } from "../theme.ts";
import type { Range } from "./replies.ts";

export type Pen = CanvasRenderingContext2D;
type Rgb = number[];

export interface Box {
  x: number;
  y: number;
  width: number;
  height: number;
}

export const font = (size: number) => `${size}px "Inter Variable", system-ui, sans-serif`;

/** The scale is the same in every epoch and every run, so that pictures can be compared. */
export const GRADIENT_POWERS: Range = [-5, 0];

/** Where a gradient lies on a log scale, from 0 to 1. */
export function logPosition(size: number, [low, high] = GRADIENT_POWERS): number {
  if (!Number.isFinite(size)) return 1;
  return clamp((Math.log10(Math.abs(size)) - low) / (high - low), 0, 1);
}

export function gradientColour(size: number, palette: Palette): string {
  if (!Number.isFinite(size)) return palette.alarm;
  if (size === 0) return palette.faint;
  const place = logPosition(size) * (palette.ramp.length - 1);
  const i = Math.min(Math.floor(place), palette.ramp.length - 2);
  return css(mix(rgb(palette.ramp[i]), rgb(palette.ramp[i + 1]), place - i));
}

/** Blue above zero and orange below it, for a number from -1 to 1. */
export function signedColours(palette: Palette): (value: number) => Rgb {
  const [paper, positive, negative] = [palette.paper, palette.positive, palette.negative].map(rgb);
  return (value) => mix(paper, value > 0 ? positive : negative, Math.min(Math.abs(value), 1) || 0);
}

export function css(colour: Rgb): string {
  return `rgb(${colour.map(Math.round)})`;
}

export function largestSize(values: Float64Array): number {
  return values.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
}

/** A grid of numbers in signed colours. `scale` takes them to between -1 and 1. */
export function paintField(
  pen: Pen,
  box: Box,
  values: Float64Array,
  isLine: boolean,
  scale: (value: number) => number,
  palette: Palette,
) {
  const width = isLine ? values.length : Math.sqrt(values.length);
  const height = values.length / width;
  const colourOf = signedColours(palette);
  const image = new ImageData(width, height);
  values.forEach((value, i) => {
    const at = 4 * ((height - 1 - Math.floor(i / width)) * width + (i % width));
    image.data.set(colourOf(scale(value)), at);
    image.data[at + 3] = 255;
  });
  paintImage(pen, box, image);
}

/** Each pixel takes the colour of the class with the largest share, and more of it the surer. */
export function paintRegions(
  pen: Pen,
  box: Box,
  shares: Float64Array[],
  isLine: boolean,
  colours: string[],
  palette: Palette,
) {
  const size = 280;
  const side = isLine ? shares[0].length : Math.sqrt(shares[0].length);
  const rowLength = isLine ? 0 : side; // along one input, every row is the first row
  const [paper, tints] = [rgb(palette.paper), colours.map(rgb)];
  const image = new ImageData(size, size);
  for (let y = 0; y < size; y++) {
    const up = ((size - y - 0.5) / size) * (side - 1);
    const dy = up % 1;
    for (let x = 0; x < size; x++) {
      const across = ((x + 0.5) / size) * (side - 1);
      const dx = across % 1;
      const low = Math.floor(up) * rowLength + Math.floor(across);
      const high = low + rowLength;
      let winner = -1;
      let best = 0;
      let second = 0;
      for (let k = 0; k < shares.length; k++) {
        const grid = shares[k];
        const below = grid[low] + dx * (grid[low + 1] - grid[low]);
        const above = grid[high] + dx * (grid[high + 1] - grid[high]);
        const share = below + dy * (above - below);
        if (share > best) {
          second = best;
          best = share;
          winner = k;
        } else if (share > second) second = share;
      }
      if (winner < 0) continue; // nan
      const strength = 0.1 + 0.38 * (best - second);
      const at = 4 * (y * size + x);
      for (let c = 0; c < 3; c++) {
        image.data[at + c] = paper[c] + strength * (tints[winner][c] - paper[c]);
      }
      image.data[at + 3] = 255;
    }
  }
  paintImage(pen, box, image);
}

/** The values as a line from the left of the box to its right. */
export function strokeCurve(pen: Pen, box: Box, values: Float64Array, [low, high]: Range) {
  pen.beginPath();
  values.forEach((value, i) => {
    const share = clamp((value - low) / (high - low), -10, 10);
    pen.lineTo(box.x + (box.width * i) / (values.length - 1), box.y + box.height * (1 - share));
  });
  pen.stroke();
}

/** Classes differ in shape too, so that nothing rests on colour alone. */
export function traceMarker(pen: Pen, x: number, y: number, radius: number, kind: number) {
  const shape = MARKERS[kind % MARKERS.length];
  pen.beginPath();
  if (!shape.corners) pen.arc(x, y, radius, 0, 2 * Math.PI);
  for (let corner = 0; corner < shape.corners; corner++) {
    const angle = 2 * Math.PI * (corner / shape.corners + shape.turn);
    pen.lineTo(x + 1.25 * radius * Math.sin(angle), y - 1.25 * radius * Math.cos(angle));
  }
  pen.closePath();
}

export const MARKERS = [
  { sign: "●", corners: 0, turn: 0 },
  { sign: "■", corners: 4, turn: 1 / 8 },
  { sign: "▲", corners: 3, turn: 0 },
  { sign: "◆", corners: 4, turn: 0 },
  { sign: "▼", corners: 3, turn: 1 / 2 },
];

const scratch = document.createElement("canvas");

function paintImage(pen: Pen, box: Box, image: ImageData) {
  [scratch.width, scratch.height] = [image.width, image.height];
  scratch.getContext("2d")?.putImageData(image, 0, 0);
  pen.drawImage(scratch, box.x, box.y, box.width, box.height);
}

function rgb(hex: string): Rgb {
  return [1, 3, 5].map((at) => Number.parseInt(hex.slice(at, at + 2), 16));
}

function mix(from: Rgb, to: Rgb, share: number): Rgb {
  return from.map((channel, c) => channel + share * (to[c] - channel));
}
