// The texts in the editor's menu. Each keeps its own edits, so choosing another loses nothing.

import { batch, computed } from "@preact/signals";
import * as v from "valibot";
import { kept } from "../storage.ts";
import { EXAMPLES } from "./examples.ts";

const Finite = v.pipe(v.number(), v.finite());
const Moved = v.record(v.string(), v.array(Finite));
const Rate = v.pipe(Finite, v.gtValue(0));

export const PANES = {
  graph: "Graph",
  steps: "Step through",
  chain: "Chain rule",
  check: "Gradient check",
  output: "Output",
};
const Pane = v.picklist(Object.keys(PANES) as (keyof typeof PANES)[]);
export const pane = kept("pane", Pane, "graph");

export const Shared = v.object({
  code: v.pipe(v.string(), v.maxLength(200_000, "the code is too long")),
  moved: v.optional(Moved, {}),
  rate: v.optional(Rate, 0.1),
  pane: v.optional(Pane, "graph"),
});

const Draft = v.object({
  code: v.string(),
  moved: Moved, // the numbers of the leaves that were dragged or stepped, by name
  rate: Rate,
  original: v.optional(v.string()), // the code as a link brought it
  waits: v.boolean(), // for Run, as it came from a link or had to be stopped
});
export type Draft = v.InferOutput<typeof Draft>;

const drafts = kept("drafts", v.record(v.string(), Draft), {}, { sharedByTabs: true });
const chosenId = kept("draft", v.string(), "neuron");

export const menu = computed((): [string, string][] => {
  const titles = Object.entries(EXAMPLES).map(([id, { title }]): [string, string] => [id, title]);
  const links = Object.keys(drafts.value).filter((id) => id.startsWith("link "));
  return [...titles, ...links.map((id): [string, string] => [id, `From ${id}`])];
});

export const draftId = computed(() =>
  menu.value.some(([id]) => id === chosenId.value) ? chosenId.value : "neuron",
);

export const draft = computed(
  (): Draft =>
    drafts.value[draftId.value] ?? {
      code: EXAMPLES[draftId.value].code,
      moved: {},
      rate: 0.1,
      waits: false,
    },
);

export const originalCode = computed(() => draft.value.original ?? EXAMPLES[draftId.value].code);

export function choose(id: string) {
  chosenId.value = id;
}

export function change(changes: Partial<Draft>) {
  drafts.value = { ...drafts.value, [draftId.value]: { ...draft.value, ...changes } };
}

export function toShare(): v.InferOutput<typeof Shared> {
  const { code, moved, rate } = draft.value;
  return { code, moved, rate, pane: pane.value };
}

/** A link gets a draft of its own, unless an earlier link's draft is still just the same. */
export function openShared({ pane: openPane, ...shared }: v.InferOutput<typeof Shared>) {
  const isFree = (earlier?: Draft) =>
    !earlier || JSON.stringify([earlier.code, earlier.moved]) === sameAsShared;
  const sameAsShared = JSON.stringify([shared.code, shared.moved]);
  let number = 1;
  while (!isFree(drafts.value[`link ${number}`])) number++;
  const id = `link ${number}`;
  batch(() => {
    drafts.value = { ...drafts.value, [id]: { ...shared, original: shared.code, waits: true } };
    chosenId.value = id;
    pane.value = openPane;
  });
}
