// The visitor's own CSV file, and what its columns are for. It never leaves the browser.

import { batch, signal } from "@preact/signals";
import type { Problem } from "../python.ts";
import { Button, Select } from "../ui/controls.tsx";
import { Dialog } from "../ui/Dialog.tsx";
import * as session from "./session.ts";
import { axes, type Choices, change, choices, table } from "./situation.ts";

const MOST_BYTES = 2_000_000; // a browser keeps about twice this for a site

const isReading = signal(false);
const isChoosing = signal(false);
const refusal = signal<string | null>(null);

export function FileChoices() {
  const [file, current] = [table.value, choices.value];
  return (
    <div class="file">
      {file && current && (
        <>
          <b>{file.name}</b>
          <Button onClick={() => (isChoosing.value = true)}>Columns…</Button>
          {isChoosing.value && <Columns file={file} current={current} />}
        </>
      )}
      <label class="button">
        {isReading.value ? "Reading…" : file ? "Another file…" : "Choose a file…"}
        <input type="file" aria-label="CSV file" onChange={(event) => open(event.currentTarget)} />
      </label>
      {!isChoosing.value && <Refusal />}
    </div>
  );
}

function Refusal() {
  return (
    refusal.value && (
      <p class="problem" role="alert" ref={(p) => p?.scrollIntoView({ block: "nearest" })}>
        {refusal.value}
      </p>
    )
  );
}

/** A file that cannot be read leaves the one before it in place. */
async function open(input: HTMLInputElement) {
  const file = input.files?.[0];
  if (!file) return;
  await reading(file.name, async () => {
    const text = await textOf(file);
    const found = await describe(text);
    batch(() => {
      table.value = { name: file.name, text };
      choose(found);
      isChoosing.value = true;
    });
  });
  input.value = "";
}

async function reading(name: string, read: () => Promise<void>) {
  refusal.value = null;
  isReading.value = true;
  try {
    await read();
  } catch (problem) {
    refusal.value = `${name}: ${(problem as Problem).message}`;
  }
  isReading.value = false;
}

function describe(text: string, how: Partial<Choices> = {}): Promise<Choices> {
  return session.python.call("table.describe", { text, ...how });
}

function choose(wanted: Choices) {
  batch(() => {
    choices.value = wanted;
    axes.value = null;
    change({});
  });
}

function Columns({ file, current }: { file: { name: string; text: string }; current: Choices }) {
  const { columns, header, decimal, target, inputs } = current;
  const close = () => (isChoosing.value = false);
  const readAgain = (how: Partial<Choices>) =>
    reading(file.name, async () => choose(await describe(file.text, { header, decimal, ...how })));

  /** The visitor's ticks stay, and the column that was predicted may become an input. */
  const predict = (wanted: number) =>
    reading(file.name, async () => {
      const found = await describe(file.text, { header, decimal, target: wanted });
      const freed = found.inputs.filter((column) => column === target);
      choose({ ...found, inputs: [...inputs.filter((column) => column !== wanted), ...freed] });
    });

  return (
    <Dialog title={file.name} class="columns-of-file" onClose={close}>
      <div class="how">
        <Select
          label="Predict"
          value={target}
          options={columns.map((name, i) => [i, name])}
          onChange={predict}
        />
        <Select
          label="Predict it as"
          value={+current.classify}
          options={[
            [1, "classes"],
            [0, "a number"],
          ]}
          onChange={(classify) => choose({ ...current, classify: classify === 1 })}
        />
        <Select
          label="First row"
          value={+header}
          options={[
            [1, "names"],
            [0, "an example"],
          ]}
          onChange={(names) => readAgain({ header: names === 1 })}
        />
        <Select
          label="Decimal mark"
          value={decimal ?? ""}
          options={[
            ["", "as the file shows"],
            [".", "point: 1.5"],
            [",", "comma: 1,5"],
          ]}
          onChange={(mark) => readAgain({ decimal: mark || null, target })}
        />
      </div>
      <p>The ticked columns are the inputs.</p>
      <Preview current={current} />
      <Outcome />
      <footer>
        <small>The file stays in this browser.</small>
        <Button class="primary" onClick={close}>
          Done
        </Button>
      </footer>
    </Dialog>
  );
}

function Preview({ current }: { current: Choices }) {
  const { columns, preview, inputs, target } = current;
  const role = (i: number) => (i === target ? "target" : inputs.includes(i) ? "input" : "unused");
  const toggled = (i: number) =>
    inputs.includes(i) ? inputs.filter((x) => x !== i) : [...inputs, i];
  return (
    <div class="preview">
      <table>
        <thead>
          <tr>
            {columns.map((name, i) => (
              <th key={i} class={role(i)}>
                <label>
                  <input
                    type="checkbox"
                    hidden={i === target}
                    checked={inputs.includes(i)}
                    onChange={() => choose({ ...current, inputs: toggled(i) })}
                  />
                  {name}
                </label>
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {preview.map((cells, row) => (
            <tr key={row}>
              {cells.map((cell, i) => (
                <td key={i} class={role(i)}>
                  {cell}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** What these choices make of the file. */
function Outcome() {
  const [run, problem] = [session.run.value, session.problem.value];
  if (refusal.value) return <Refusal />;
  if (problem && !problem.isPrompt) {
    return (
      <p class="problem" role="alert">
        {problem.message}
      </p>
    );
  }
  if (run?.settings.data !== "file") return <p class="outcome">Reading…</p>;
  const { targets, inputs, classes, remarks } = run.scene;
  return (
    <p class="outcome" role="status">
      <b>
        Examples: {targets.length}. Inputs: {inputs.length}.
        {classes.length > 0 && ` Classes: ${classes.length}.`}
      </b>
      {remarks.map((remark) => `\n${remark}`)}
    </p>
  );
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
