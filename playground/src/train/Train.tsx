import { useLayoutEffect } from "preact/hooks";
import { Button } from "../ui/controls.tsx";
import { Controls, CopyAsPython, Presets } from "./Controls.tsx";
import { Data } from "./Data.tsx";
import { Example } from "./Example.tsx";
import { Losses } from "./Losses.tsx";
import { Network } from "./Network.tsx";
import { Plot } from "./Plot.tsx";
import * as session from "./session.ts";
import { backToOwn, isLinked } from "./situation.ts";

export function Train() {
  useLayoutEffect(session.watch, []);
  return (
    <main class="train">
      <Controls />
      <div class="side">
        {isLinked.value && (
          <section class="card linked">
            <small>From a link</small>
            <Button onClick={backToOwn}>Back to my own</Button>
          </section>
        )}
        <Presets />
        <Data />
        <CopyAsPython />
      </div>
      <Network />
      <section class="card output" aria-label="Output">
        <Plot />
        <Losses />
        <Example />
      </section>
      <Diagnosis />
    </main>
  );
}

function Diagnosis() {
  const findings = session.run.value ? session.findings.value : [];
  return (
    <section
      class={`card diagnosis ${findings.some(({ kind }) => kind) ? "alarmed" : ""}`}
      aria-label="Diagnosis"
      aria-live={session.isPlaying.value ? "off" : "polite"}
    >
      <h2>Diagnosis</h2>
      {findings.map(({ kind, cause, remedy }, i) => (
        <p key={i}>
          {kind && <b>{kind}</b>} {cause} <i>{remedy}</i>
        </p>
      ))}
    </section>
  );
}
