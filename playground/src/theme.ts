// The colours of the library's pictures (tinygrad_edu/viz/style.py), and their dark twins.

import { computed, effect, signal } from "@preact/signals";
import * as v from "valibot";
import { kept } from "./storage.ts";

const system = matchMedia("(prefers-color-scheme: dark)");
const systemIsDark = signal(system.matches);
system.addEventListener("change", () => {
  systemIsDark.value = system.matches;
});

const chosenDark = kept("dark", v.nullable(v.boolean()), null);
export const isDark = computed(() => chosenDark.value ?? systemIsDark.value);

export function toggleTheme() {
  const wanted = !isDark.value;
  chosenDark.value = wanted === systemIsDark.value ? null : wanted;
}

const MORE_CLASSES = ["#7a5195", "#8c6d31", "#b5a900", "#7c8797", "#e7298a", "#17becf"];

const LIGHT = {
  paper: "#ffffff",
  ground: "#f4f5f8",
  ink: "#1c2430",
  muted: "#5f6b7a",
  faint: "#b4bcc8",
  rule: "#e1e5eb",
  gradient: "#86198f",
  alarm: "#c2410c",
  positive: "#0072b2",
  negative: "#d55e00",
  ramp: ["#e8a0c6", "#d762ab", "#a62c9c", "#4a1486"], // small gradients to large
  classes: ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", ...MORE_CLASSES],
};

const DARK: typeof LIGHT = {
  paper: "#1a1f29",
  ground: "#11151c",
  ink: "#e6eaf0",
  muted: "#9aa6b6",
  faint: "#556072",
  rule: "#2c3442",
  gradient: "#e9a3ee",
  alarm: "#fb923c",
  positive: "#3da5e0",
  negative: "#f08030",
  ramp: ["#6b3a86", "#a62c9c", "#d762ab", "#fbd3ec"],
  classes: ["#3da5e0", "#e69f00", "#14b88a", "#cc79a7", "#a5dcfa", "#f07020", ...MORE_CLASSES],
};

export type Palette = typeof LIGHT;
export const palette = computed(() => (isDark.value ? DARK : LIGHT));

effect(() => {
  const root = document.documentElement;
  root.dataset.theme = isDark.value ? "dark" : "light";
  for (const [name, colour] of Object.entries(palette.value)) {
    root.style.setProperty(`--${name}`, `${colour}`);
  }
});
