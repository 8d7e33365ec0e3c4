/** A page that the visitor's code had a hand in. It cannot reach this page or its storage. */
export function Sandbox({ title, html }: { title: string; html: string }) {
  // A new frame for each page, as a change of srcdoc would add to the browser's history.
  return <iframe key={html} class="paper" title={title} sandbox="allow-scripts" srcdoc={html} />;
}
