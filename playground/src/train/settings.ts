// Everything that decides a training run. A link or stored settings must pass these checks.

import * as v from "valibot";

export const MOST_LAYERS = 8;
export const MOST_UNITS = 32;
export const MOST_POINTS = 1000;
export const MOST_EPOCHS = 100_000;
export const DRAWING_COLOURS = 5;
export const DRAWING_EDGE = 2; // as in plane.py

export const DATA = {
  moons: "Moons",
  circles: "Circles",
  spirals: "Spirals",
  xor: "XOR",
  blobs: "Blobs",
  wave: "Wave",
  drawn: "Draw",
  file: "CSV",
};
export const ACTIVATIONS = {
  tanh: "tanh",
  relu: "relu",
  sigmoid: "sigmoid",
  leaky_relu: "leaky relu",
  gelu: "gelu",
  softplus: "softplus",
  identity: "identity",
};
export const INITS = {
  default: "Default",
  xavier: "Xavier",
  he: "He",
  lecun: "LeCun",
  normal: "Normal",
  zeros: "Zeros",
};
export const LOSSES = {
  cross_entropy: "Cross-entropy",
  binary_cross_entropy: "Binary cross-entropy",
  mse: "Squared error",
  hinge: "Hinge",
};
export const OPTIMIZERS = {
  sgd: "SGD",
  momentum: "Momentum",
  adam: "Adam",
  perceptron: "Perceptron rule",
};

const keyOf = <Key extends string>(names: Record<Key, string>) =>
  v.picklist(Object.keys(names) as Key[]);

function between(low: number, high: number) {
  const message = `it must lie between ${low} and ${high}`;
  return v.pipe(v.number(), v.minValue(low, message), v.maxValue(high, message));
}

export const whole = (low: number, high: number) => v.pipe(between(low, high), v.integer());

const Coordinate = between(-DRAWING_EDGE, DRAWING_EDGE);
const Point = v.strictTuple([Coordinate, Coordinate, whole(0, DRAWING_COLOURS - 1)]);
export type Point = v.InferOutput<typeof Point>;

const Units = v.pipe(
  v.number(),
  v.maxValue(MOST_UNITS, `the network is too large, as a layer has ${MOST_UNITS} units at most`),
  whole(1, MOST_UNITS),
);

export const Settings = v.object({
  data: keyOf(DATA),
  size: whole(10, 2000),
  noise: between(0, 1),
  test: between(0, 0.9),
  points: v.pipe(v.array(Point), v.maxLength(MOST_POINTS)),
  layers: v.pipe(
    v.array(v.object({ units: Units, activation: keyOf(ACTIVATIONS) })),
    v.maxLength(MOST_LAYERS, `the network is too large, as the limit is ${MOST_LAYERS} layers`),
  ),
  init: keyOf(INITS),
  loss: keyOf(LOSSES),
  optimizer: keyOf(OPTIMIZERS),
  rate: between(1e-9, 1000),
  batch: whole(0, 100_000), // 0 takes all the examples
  decay: between(0, 10),
  dropout: between(0, 0.9),
  seed: whole(0, 9999),
});
export type Settings = v.InferOutput<typeof Settings>;
export type Layer = Settings["layers"][number];

export function layers(activation: Layer["activation"], ...sizes: number[]): Layer[] {
  return sizes.map((units) => ({ units, activation }));
}

export const DEFAULTS: Settings = {
  data: "moons",
  size: 400,
  noise: 0.1,
  test: 0.2,
  points: [],
  layers: layers("tanh", 6, 4),
  init: "default",
  loss: "cross_entropy",
  optimizer: "sgd",
  rate: 0.1,
  batch: 32,
  decay: 0,
  dropout: 0,
  seed: 0,
};
