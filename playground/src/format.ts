/** A number as the library's pictures write it. */
export function short(x: number, digits = 4): string {
  if (Number.isNaN(x)) return "nan";
  if (!Number.isFinite(x)) return x > 0 ? "inf" : "-inf";
  const rounded = Number(x.toPrecision(digits));
  const isPlain = rounded === 0 || (Math.abs(rounded) >= 1e-3 && Math.abs(rounded) < 1e6);
  return isPlain ? `${rounded}` : rounded.toExponential().replace("e+", "e");
}

export function percent(share: number): string {
  const isPart = share > 0 && share < 1; // 0% means none, and 100% means every one
  const whole = Math.round(100 * share);
  return `${isPart ? clamp(whole, 1, 99) : whole}%`;
}

export function clamp(x: number, low: number, high: number): number {
  return Math.min(Math.max(x, low), high);
}

/** Round numbers between `low` and `high`, about `count` of them. */
export function ticks(low: number, high: number, count = 5): number[] {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length: clamp(length || 0, 0, 2 * count) }, (_, i) => (first + i) * step);
}
