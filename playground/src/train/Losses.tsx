// The training and the test loss, now and over the epochs.

import { percent, short, ticks } from "../format.ts";
import { type Palette, palette } from "../theme.ts";
import { font, type Pen } from "./painting.ts";
import type { ByPart } from "./replies.ts";
import * as session from "./session.ts";
import { useCanvas } from "./useCanvas.ts";

const PARTS = { train: "Training", test: "Test" } as const;

export function Losses() {
  const run = session.run.value;
  const colours = palette.value;
  const canvas = useCanvas((pen, width, height) => {
    if (run) paintChart(pen, width, height, run.losses, colours);
  });
  const measure = run?.scene.loss === "perceptron" ? "errors" : "loss";
  return (
    <>
      <div class="scores">
        {(["train", "test"] as const).map((part) => {
          const [loss, accuracy] = [run?.losses[part]?.at(-1), run?.snapshot.accuracy[part]];
          if (loss === undefined) return null;
          return (
            <p key={part} class={part}>
              <small>
                {PARTS[part]} {measure}
              </small>
              <b data-loss={loss}>{measure === "loss" ? short(loss, 3) : percent(loss)}</b>
              {typeof accuracy === "number" && measure === "loss" && (
                <small data-accuracy={accuracy}> {percent(accuracy)} right</small>
              )}
            </p>
          );
        })}
      </div>
      <div class="chart">
        <canvas ref={canvas} role="img" aria-label="The losses over the epochs" />
      </div>
    </>
  );
}

function paintChart(
  pen: Pen,
  width: number,
  height: number,
  losses: ByPart<number[]>,
  colours: Palette,
) {
  const [left, right, top, bottom] = [40, width - 3, 6, height - 16];
  const finite = [...losses.train, ...(losses.test ?? [])].filter(Number.isFinite);
  const highest = finite.reduce((most, loss) => Math.max(most, loss), 0) || 1;
  const last = Math.max(losses.train.length - 1, 10);
  const across = (epoch: number) => left + ((right - left) * epoch) / last;
  const up = (loss: number) => bottom - (bottom - top) * (loss / highest);

  pen.font = font(10.5);
  pen.textAlign = "right";
  pen.textBaseline = "middle";
  for (const loss of ticks(0, highest, 3)) {
    pen.fillStyle = colours.rule;
    pen.fillRect(left, Math.round(up(loss)), right - left, 1);
    pen.fillStyle = colours.muted;
    pen.fillText(short(loss), left - 4, up(loss), left - 4);
  }
  pen.fillText("epoch", right, bottom + 10);
  pen.textAlign = "center";
  for (const epoch of ticks(0, last)) {
    if (across(epoch) < right - 46) pen.fillText(`${epoch}`, across(epoch), bottom + 10);
  }

  pen.lineWidth = 1.8;
  pen.lineJoin = "round";
  for (const part of ["test", "train"] as const) {
    pen.strokeStyle = part === "train" ? colours.ink : colours.classes[2];
    pen.beginPath();
    for (const [epoch, loss] of losses[part]?.entries() ?? []) pen.lineTo(across(epoch), up(loss));
    pen.stroke();
  }
}
