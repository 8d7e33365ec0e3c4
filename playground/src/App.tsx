import { useSignal } from "@preact/signals";
import { Backprop } from "./backprop/Backprop.tsx";
import { Help } from "./Help.tsx";
import logo from "./logo.svg";
import { notice } from "./notice.ts";
import { isDark, toggleTheme } from "./theme.ts";
import { chosen } from "./train/situation.ts";
import { Train } from "./train/Train.tsx";
import { Button, Tabs } from "./ui/controls.tsx";
import { CopyDialog } from "./ui/Dialog.tsx";
import { linkToHere, view } from "./views.ts";

export function App() {
  return (
    <>
      <header class="top">
        <h1>
          <img src={logo} alt="" width="26" height="26" />
          <span>
            tinygrad_edu <small>playground</small>
          </span>
        </h1>
        <nav>
          <Tabs label="View" options={{ backprop: "Backprop", train: "Train" }} chosen={view} />
        </nav>
        <div class="actions">
          <Share />
          <Help />
          <Button
            icon={isDark.value ? "sun" : "moon"}
            label={isDark.value ? "Light colours" : "Dark colours"}
            onClick={toggleTheme}
          />
        </div>
      </header>
      {notice.value && (
        <div class="notice" role="alert">
          <p>{notice.value}</p>
          <Button icon="close" label="Dismiss" onClick={() => (notice.value = null)} />
        </div>
      )}
      {view.value === "train" ? <Train /> : <Backprop />}
    </>
  );
}

function Share() {
  const link = useSignal<string | null>(null);

  async function share() {
    try {
      link.value = await linkToHere();
    } catch (error) {
      notice.value = (error as Error).message;
    }
  }

  return (
    <>
      <Button icon="link" onClick={share}>
        <span>Share</span>
      </Button>
      {link.value && (
        <CopyDialog title="A link to this" text={link.value} onClose={() => (link.value = null)}>
          {view.value === "backprop"
            ? "It carries the code, the values of the sliders and the open tab. Whoever opens it keeps their own code, and this runs only when they press Run."
            : "It carries the settings, the epoch and the picked example, so it leads to this very network."}
          {view.value === "train" &&
            chosen.value.data === "file" &&
            " Your file is not in it: hand that out separately."}
        </CopyDialog>
      )}
    </>
  );
}
