import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { python } from "@codemirror/lang-python";
import * as language from "@codemirror/language";
import { Annotation, EditorState, StateEffect, StateField } from "@codemirror/state";
import { Decoration, drawSelection, EditorView, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  code: string;
  markedLine: number | null;
  onEdit(code: string): void;
  onRun(): void;
}

const fromOutside = Annotation.define<boolean>();
const markLine = StateEffect.define<number | null>();
const markedLine = StateField.define({
  create: () => Decoration.none,
  update(marks, transaction) {
    const mark = transaction.effects.find((effect) => effect.is(markLine));
    if (!mark) return marks.map(transaction.changes);
    if (mark.value === null) return Decoration.none;
    return Decoration.set(Decoration.line({ class: "marked-line" }).range(mark.value));
  },
  provide: (field) => EditorView.decorations.from(field),
});

export function Editor(props: Props) {
  const holder = useRef<HTMLDivElement>(null);
  const editor = useRef<EditorView | null>(null);

  useLayoutEffect(() => {
    const run = () => {
      props.onRun();
      return true;
    };
    const extensions = [
      lineNumbers(),
      history(),
      drawSelection(),
      python(),
      language.indentUnit.of("    "),
      language.indentOnInput(),
      language.bracketMatching(),
      language.syntaxHighlighting(classHighlighter),
      markedLine,
      keymap.of([
        { key: "Mod-Enter", run },
        { key: "Shift-Enter", run },
        indentWithTab,
        ...defaultKeymap,
        ...historyKeymap,
      ]),
      EditorView.contentAttributes.of({
        "aria-label": "Code. To leave the editor, press Escape and then Tab",
      }),
      EditorView.updateListener.of((update) => {
        const isTyped = !update.transactions.some((x) => x.annotation(fromOutside));
        if (update.docChanged && isTyped) props.onEdit(update.state.doc.toString());
      }),
    ];
    const state = EditorState.create({ doc: props.code, extensions });
    editor.current = new EditorView({ state, parent: holder.current as HTMLElement });
    return () => editor.current?.destroy();
  }, []);

  useLayoutEffect(() => {
    const view = editor.current as EditorView;
    if (view.state.doc.toString() === props.code) return;
    const changes = { from: 0, to: view.state.doc.length, insert: props.code };
    view.dispatch({ changes, annotations: fromOutside.of(true) });
  }, [props.code]);

  useLayoutEffect(() => {
    const view = editor.current as EditorView;
    const { doc } = view.state;
    const start = props.markedLine ? doc.line(Math.min(props.markedLine, doc.lines)).from : null;
    const scroll = start === null ? [] : [EditorView.scrollIntoView(start)];
    view.dispatch({ effects: [markLine.of(start), ...scroll] });
  }, [props.markedLine]);

  return <div ref={holder} class="editor" />;
}
