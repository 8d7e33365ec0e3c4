// What a reload must not lose is kept in this browser's local storage.

import { type Signal, signal } from "@preact/signals";
import * as v from "valibot";
import { notice } from "./notice.ts";

// Several sites can share a host, and so its storage.
const PREFIX = `tinygrad_edu:${new URL(".", document.baseURI).pathname}:`;

/** A signal that starts from its stored value. With `sharedByTabs`, it follows other tabs' edits,
 * so that one tab cannot write back what another has replaced. */
export function kept<T>(
  name: string,
  schema: v.GenericSchema<unknown, T>,
  fallback: NoInfer<T>,
  { sharedByTabs = false } = {},
): Signal<T> {
  const key = PREFIX + name;
  const read = () => {
    try {
      return v.parse(schema, JSON.parse(localStorage.getItem(key) ?? ""));
    } catch {
      return fallback;
    }
  };
  let stored = read();
  const state = signal(stored);
  state.subscribe((value) => {
    if (value === stored) return;
    stored = value;
    try {
      localStorage.setItem(key, JSON.stringify(value));
    } catch {
      notice.value =
        "This browser's storage is full or switched off, so a reload would lose your latest " +
        "changes. Share makes a link that keeps them.";
    }
  });
  addEventListener("storage", (event) => {
    if (!sharedByTabs || event.key !== key) return;
    stored = read();
    state.value = stored;
  });
  return state;
}
