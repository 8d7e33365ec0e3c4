import { useSignal } from "@preact/signals";
import type Katex from "katex";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";

export interface Explanation {
  total: number;
  text: string;
  latex: string;
}

/** The library's chain rule, typeset. Its plain text stands in wherever KaTeX cannot. */
export function ChainRule({ explanation }: { explanation: Explanation }) {
  const katex = useSignal<typeof Katex | null>(null);
  const box = useRef<HTMLDivElement>(null);

  useEffect(() => {
    Promise.all([import("katex"), import("katex/dist/katex.min.css")])
      .then(([module]) => (katex.value = module.default))
      .catch(() => {});
  }, []);

  useLayoutEffect(() => {
    if (!box.current) return;
    const plain = Object.assign(document.createElement("pre"), { textContent: explanation.text });
    box.current.replaceChildren(plain);
    try {
      const options = { displayMode: true, fleqn: true, strict: false, trust: false };
      katex.value?.render(explanation.latex, box.current, options);
    } catch {
      box.current.replaceChildren(plain);
    }
  }, [explanation, katex.value]);

  return <div ref={box} class="chain-rule" data-total={explanation.total} />;
}
