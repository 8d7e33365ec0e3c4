// The visitor's own CSV file, and what its columns are for. It never leaves the browser.

import { batch, useSignal } from "@preact/signals";
import type { Problem } from "../python.ts";
import { Select } from "../ui/controls.tsx";
import * as session from "./session.ts";
import { type Choices, change, choices, table } from "./situation.ts";

const MOST_BYTES = 2_000_000; // a browser keeps about twice this for a site

export function FileChoices() {
  const refusal = useSignal<string | null>(null);

  /** A file that cannot be read leaves the one before it in place. */
  async function take(name: string, read: () => Promise<string>, header: boolean | null) {
    try {
      const text = await read();
      const found = await session.python.call<Choices>("table.describe", { text, header });
      batch(() => {
        refusal.value = null;
        table.value = { name, text };
        choose(found);
      });
    } catch (problem) {
      refusal.value = `${name}: ${(problem as Problem).message}`;
    }
  }

  function onFile({ currentTarget: input }: { currentTarget: HTMLInputElement }) {
    const file = input.files?.[0];
    if (file) void take(file.name, () => textOf(file), null).then(() => (input.value = ""));
  }

  const [file, current] = [table.value, choices.value];
  return (
    <div class="file">
      <label class="button">
        {file ? "Another file…" : "Choose a file…"}
        <input
          type="file"
          aria-label="CSV file"
          accept=".csv,.tsv,.txt,.data,text/*"
          onChange={onFile}
        />
      </label>
      {refusal.value && (
        <p class="problem" role="alert">
          {refusal.value}
        </p>
      )}
      <small>{file ? file.name : "A row for each example."} It stays in this browser.</small>
      {file && current && (
        <>
          <label class="tick">
            <input
              type="checkbox"
              checked={current.header}
              onChange={() => take(file.name, async () => file.text, !current.header)}
            />
            First row has names
          </label>
          <Columns current={current} />
          <Remarks />
        </>
      )}
    </div>
  );
}

function choose(wanted: Choices) {
  choices.value = wanted;
  change({});
}

function Columns({ current }: { current: Choices }) {
  const { columns, inputs, target } = current;
  const toggled = (i: number) =>
    inputs.includes(i) ? inputs.filter((x) => x !== i) : [...inputs, i].sort((a, b) => a - b);
  return (
    <>
      <Select
        label="Predict"
        value={target}
        options={columns.map((name, i) => [i, name])}
        onChange={(target) => choose({ ...current, target })}
      />
      <Select
        label="Predict it as"
        hideLabel
        value={+current.classify}
        options={[
          [1, "as classes"],
          [0, "as a number"],
        ]}
        onChange={(classify) => choose({ ...current, classify: classify === 1 })}
      />
      <fieldset class="inputs">
        <legend>From</legend>
        {columns.map(
          (name, i) =>
            i !== target && (
              <label key={i} class="tick">
                <input
                  type="checkbox"
                  checked={inputs.includes(i)}
                  onChange={() => choose({ ...current, inputs: toggled(i) })}
                />
                {name}
              </label>
            ),
        )}
      </fieldset>
    </>
  );
}

function Remarks() {
  return <small>{session.run.value?.scene.remarks.join(" ")}</small>;
}

async function textOf(file: File): Promise<string> {
  if (file.size > MOST_BYTES) {
    throw new Error(`The limit here is ${MOST_BYTES / 1e6} MB. The installed library reads more.`);
  }
  const bytes = await file.arrayBuffer();
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("This is not UTF-8 text. In a spreadsheet, save it as “CSV UTF-8”.");
  }
}
