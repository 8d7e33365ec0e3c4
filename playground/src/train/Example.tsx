// Picking one example, and following its backward pass.

import { signal, useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { short } from "../format.ts";
import type { Problem } from "../python.ts";
import { ChainRule, type Explanation } from "../ui/ChainRule.tsx";
import { Button, Counter, Select } from "../ui/controls.tsx";
import { Dialog } from "../ui/Dialog.tsx";
import { Sandbox } from "../ui/Sandbox.tsx";
import type { Edge } from "./network-picture.ts";
import * as session from "./session.ts";

const opened = signal<"walkthrough" | Edge | null>(null);

export function inspect(what: "walkthrough" | Edge) {
  session.pick(session.example.value ?? 0);
  opened.value = what;
}

export function Example() {
  const [run, example] = [session.run.value, session.example.value];
  if (!run || run.scene.loss === "perceptron") return null;
  const loss = run.snapshot.exampleLoss;
  const close = () => (opened.value = null);
  return (
    <div class="example">
      <p>
        Example
        <Counter
          label="Example number"
          value={example === null ? null : example + 1}
          min={1}
          max={run.scene.targets.length}
          onChange={(number) => session.pick(number - 1)}
        />
        {example === null || loss === null ? (
          <small>or click a point</small>
        ) : (
          <>
            <small data-example-loss={loss}>
              {example < run.scene.nTrain ? "training" : "test"}, loss {short(loss, 3)}
            </small>
            <Button icon="close" label="Back to all examples" onClick={() => session.pick(null)} />
          </>
        )}
      </p>
      <Button onClick={() => inspect("walkthrough")}>Step through it</Button>
      <Button onClick={() => inspect({ layer: 0, to: 0, from: 0 })}>Chain rule</Button>
      {opened.value === "walkthrough" && example !== null && (
        <Dialog title={`The backward pass of example ${example + 1}`} class="large" onClose={close}>
          <Walkthrough example={example} />
        </Dialog>
      )}
      {opened.value && opened.value !== "walkthrough" && example !== null && (
        <Dialog title={`The chain rule for example ${example + 1}`} class="large" onClose={close}>
          <WeightRule run={run} example={example} edge={opened.value} />
        </Dialog>
      )}
    </div>
  );
}

/** Python's answer, or until then a line that says what became of the request. */
function useAnswer<Result>(name: string, args: object): [Result | null, string] {
  const answer = useSignal<[Result | null, string]>([null, "Working…"]);
  useEffect(() => {
    session.python.call<Result>(name, args).then(
      (result) => (answer.value = [result, ""]),
      (problem: Problem) => (answer.value = [null, problem.message]),
    );
  }, [JSON.stringify(args)]);
  return answer.value;
}

function Walkthrough({ example }: { example: number }) {
  const [html, status] = useAnswer<string>("train.walkthrough", { example });
  return html ? <Sandbox title="Walkthrough" html={html} /> : <p class="centred">{status}</p>;
}

function WeightRule({ run, example, edge }: { run: session.Run; example: number; edge: Edge }) {
  const { layer, to, from } = edge;
  const { layers, responses } = run.snapshot;
  const args = { example, layer, index: [to, from] };
  const [explanation, status] = useAnswer<Explanation>("train.explain", args);
  return (
    <section class="report">
      <header>
        <Select
          label="Weight"
          value={layer}
          options={layers.map(({ name }, i) => [i, `${name}.weight`])}
          onChange={(layer) => inspect({ layer, to: 0, from: 0 })}
        />
        to unit
        <Counter
          label="To unit"
          value={to}
          max={responses[layer + 1].length - 1}
          onChange={(to) => inspect({ ...edge, to })}
        />
        from
        <Counter
          label="From unit"
          value={from}
          max={responses[layer].length - 1}
          onChange={(from) => inspect({ ...edge, from })}
        />
      </header>
      {explanation ? <ChainRule explanation={explanation} /> : <p class="centred">{status}</p>}
    </section>
  );
}
