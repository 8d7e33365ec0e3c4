import { useLayoutEffect } from "preact/hooks";
import { Button, Select } from "../ui/controls.tsx";
import { choose, draft, draftId, menu, originalCode, pane } from "./drafts.ts";
import { Editor } from "./Editor.tsx";
import { Leaves } from "./Leaves.tsx";
import { Stage } from "./Stage.tsx";
import * as session from "./session.ts";

export function Backprop() {
  useLayoutEffect(session.watch, []);
  const graph = session.shown.value?.graph;
  return (
    <main class="backprop">
      <Code />
      <Stage />
      {graph && <Leaves graph={graph} />}
    </main>
  );
}

function Code() {
  const problem = session.problem.value;
  const isChecking = pane.value === "check" && !session.isStale.value;
  const culprit = isChecking ? session.check.value?.line : null;

  function restore() {
    if (!confirm("Put the original code back? Ctrl+Z in the editor brings back your edits."))
      return;
    session.edit(originalCode.value);
    if (!draft.value.waits) session.run();
  }

  return (
    <section class="card code" aria-label="Code">
      <header>
        <Select
          label="Example"
          hideLabel
          value={draftId.value}
          options={menu.value}
          onChange={choose}
        />
        {draft.value.code !== originalCode.value && (
          <Button icon="reset" label="Restore the original code" onClick={restore} />
        )}
        <Button class="primary" icon="play" title="Ctrl+Enter" onClick={session.run}>
          Run
        </Button>
        <Button icon="stop" disabled={!session.isBusy.value} onClick={session.stop}>
          Stop
        </Button>
      </header>
      <Editor
        key={draftId.value}
        code={draft.value.code}
        markedLine={problem?.line ?? culprit ?? null}
        onEdit={session.edit}
        onRun={session.run}
      />
      {problem && (
        <p class="problem" role="alert">
          {problem.line && <b>Line {problem.line}: </b>}
          {problem.message}
        </p>
      )}
    </section>
  );
}
