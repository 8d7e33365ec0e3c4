import { signal } from "@preact/signals";

/** A message across the top of the page, which stays until it is dismissed. */
export const notice = signal<string | null>(null);
