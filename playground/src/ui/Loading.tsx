import type { Status } from "../python.ts";
import { Button } from "./controls.tsx";

/** Python's start, from the first byte to the first answer, or why it failed. */
export function Loading({ status, onRetry }: { status: Status; onRetry(): void }) {
  if (status.stage === "failed") {
    return (
      <div class="centred">
        <p class="problem" role="alert">
          {status.message}
        </p>
        <Button class="primary" icon="reset" onClick={onRetry}>
          Try again
        </Button>
      </div>
    );
  }
  const { share, text } = status.stage === "loading" ? status : { share: 0.97, text: "Running" };
  return (
    <div class="centred">
      <progress value={share} aria-label="Starting Python" />
      <p>{text}…</p>
      <small>
        The real library runs in this tab. Nothing is installed, and nothing is uploaded.
      </small>
    </div>
  );
}
