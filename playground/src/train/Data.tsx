// The left of the Train view: which examples to learn from.

import { percent } from "../format.ts";
import { palette } from "../theme.ts";
import { Counter, numbers, Select } from "../ui/controls.tsx";
import { Icon } from "../ui/Icon.tsx";
import { FileChoices } from "./FileChoices.tsx";
import { DATA, type Settings } from "./settings.ts";
import { change, chosen } from "./situation.ts";

const TEST_SHARES = [0, 0.1, 0.2, 0.3, 0.5];
const { PI, sin, cos } = Math;

/** For the buttons: where dot `t`, from 0 to 1, of class `k` goes. */
const SKETCHES: Record<
  string,
  { classes: number; dots: number; at(t: number, k: number): number[] }
> = {
  moons: {
    classes: 2,
    dots: 8,
    at: (t, k) => [0.6 * cos(PI * t) + 0.6 * k - 0.3, (1 - 2 * k) * (0.7 * sin(PI * t) - 0.15)],
  },
  circles: {
    classes: 2,
    dots: 13,
    at: (t, k) => [cos(2 * PI * t), sin(2 * PI * t)].map((x) => x * (0.85 - 0.5 * k)),
  },
  spirals: {
    classes: 2,
    dots: 14,
    at: (t, k) => [cos(6 * t + PI * k), sin(6 * t + PI * k)].map((x) => x * (0.15 + 0.75 * t)),
  },
  xor: { classes: 2, dots: 2, at: (t, k) => [t - 0.5, (t - 0.5) * (1 - 2 * k)] },
  blobs: {
    classes: 3,
    dots: 6,
    at: (t, k) => [
      0.55 * sin(2.1 * k) + 0.22 * cos(2 * PI * t),
      0.55 * cos(2.1 * k) + 0.22 * sin(2 * PI * t) - 0.1,
    ],
  },
  wave: { classes: 1, dots: 18, at: (t) => [1.8 * t - 0.9, 0.6 * sin(9 * t)] },
};

export function Data() {
  const settings = chosen.value;
  const isMadeUp = settings.data in SKETCHES && settings.data !== "xor";
  return (
    <section class="card data" aria-label="Data">
      <h2>Data</h2>
      <div class="sets">
        {(Object.keys(DATA) as Settings["data"][]).map((data) => (
          <button
            key={data}
            type="button"
            aria-pressed={data === settings.data}
            onClick={() => choose(data)}
          >
            {data in SKETCHES ? (
              <Sketch name={data} />
            ) : (
              <Icon name={data === "file" ? "file" : "pen"} />
            )}
            {DATA[data]}
          </button>
        ))}
      </div>
      {settings.data === "file" && <FileChoices />}
      <div class="pairs">
        {isMadeUp && (
          <>
            <Select
              label="Points"
              value={settings.size}
              options={numbers([20, 50, 100, 200, 400, 600, 1000])}
              onChange={(size) => change({ size })}
            />
            <Select
              label="Noise"
              value={settings.noise}
              options={numbers([0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5])}
              onChange={(noise) => change({ noise })}
            />
          </>
        )}
        <Select
          label="Test share"
          value={settings.data === "xor" ? 0 : settings.test}
          options={TEST_SHARES.map((share) => [share, share ? percent(share) : "none"])}
          disabled={settings.data === "xor"}
          onChange={(test) => change({ test })}
        />
        <div class="field">
          <span>Seed</span>
          <Counter
            label="Seed"
            value={settings.seed}
            max={9999}
            onChange={(seed) => change({ seed })}
          />
        </div>
      </div>
    </section>
  );
}

function choose(data: Settings["data"]) {
  change({ data });
  // On a phone the plot is far from these buttons.
  if (data === "drawn")
    document.querySelector(".card.output")?.scrollIntoView({ block: "nearest" });
}

function Sketch({ name }: { name: string }) {
  const { classes, dots, at } = SKETCHES[name];
  const circles = Array.from({ length: classes * dots }, (_, i) => {
    const k = i % classes;
    const [x, y] = at(Math.floor(i / classes) / (dots - 1), k);
    return (
      <circle key={i} cx={x} cy={-y} r={dots > 2 ? 0.11 : 0.26} fill={palette.value.classes[k]} />
    );
  });
  return (
    <svg viewBox="-1.05 -1.05 2.1 2.1" aria-hidden="true">
      {circles}
    </svg>
  );
}
