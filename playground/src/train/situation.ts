// The settings and the epoch. Training is seeded, so these two bring back the very same network.

import { batch, computed, signal } from "@preact/signals";
import * as v from "valibot";
import { kept } from "../storage.ts";
import { DEFAULTS, MOST_EPOCHS, Settings, whole } from "./settings.ts";

const Epoch = whole(0, MOST_EPOCHS);
const Example = v.nullable(whole(0, Number.MAX_SAFE_INTEGER));
export const Situation = v.object({
  settings: Settings,
  epoch: Epoch,
  example: v.optional(Example, null),
});
type Situation = v.InferOutput<typeof Situation>;

const Table = v.object({
  name: v.string(),
  text: v.string(),
});
const Choices = v.object({
  columns: v.array(v.string()),
  preview: v.array(v.array(v.string())),
  header: v.boolean(),
  decimal: v.nullable(v.string()),
  target: v.number(),
  inputs: v.array(v.number()),
  classify: v.boolean(),
});
export type Choices = v.InferOutput<typeof Choices>;

// A link's settings stand beside the visitor's own, and do not replace them.
const keptAs = (whose: string) => ({
  settings: kept(`${whose} settings`, Settings, DEFAULTS),
  epoch: kept(`${whose} epoch`, Epoch, 0),
  example: kept(`${whose} example`, Example, null),
});
const [own, linked] = [keptAs("own"), keptAs("linked")];
export const isLinked = kept("linked", v.boolean(), false);
const current = () => (isLinked.value ? linked : own);

export const chosen = computed(() => current().settings.value);

/** The visitor's file, and how to read it. Neither is ever part of a link. */
export const table = kept("table", v.nullable(Table), null);
export const choices = kept("table choices", v.nullable(Choices), null);
/** The two inputs that the plot shows, if the visitor has chosen them. */
export const axes = kept("axes", v.nullable(v.array(v.number())), null);

/** Counts the changes after which training has to start afresh. */
export const beginnings = signal(0);

export function reachedEpoch(): number {
  return current().epoch.peek();
}

export function rememberEpoch(epoch: number) {
  current().epoch.value = epoch;
}

export function pickedExample(): number | null {
  return current().example.peek();
}

export function rememberExample(example: number | null) {
  current().example.value = example;
}

export function change(changes: Partial<Settings>) {
  batch(() => {
    current().settings.value = { ...chosen.value, ...changes };
    rememberEpoch(0);
    rememberExample(null);
    beginnings.value++;
  });
}

export function toShare(): Situation {
  const settings = chosen.value;
  const points = settings.data === "drawn" ? settings.points : [];
  return { settings: { ...settings, points }, epoch: reachedEpoch(), example: pickedExample() };
}

export function openShared({ settings, epoch, example }: Situation) {
  batch(() => {
    linked.settings.value = settings;
    linked.epoch.value = epoch;
    linked.example.value = example;
    isLinked.value = true;
    beginnings.value++;
  });
}

export function backToOwn() {
  batch(() => {
    isLinked.value = false;
    beginnings.value++;
  });
}
