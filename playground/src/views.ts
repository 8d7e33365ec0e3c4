// Which view is open, and the links that lead into each.

import * as v from "valibot";
import * as drafts from "./backprop/drafts.ts";
import { makeLink, readLink } from "./link.ts";
import { notice } from "./notice.ts";
import { kept } from "./storage.ts";
import * as situation from "./train/situation.ts";

export const view = kept("view", v.picklist(["backprop", "train"]), "backprop");

export function linkToHere(): Promise<string> {
  return makeLink(view.value, view.value === "train" ? situation.toShare() : drafts.toShare());
}

export async function followLink() {
  const [name, content] = location.hash.slice(1).split("=");
  if (!name) return;
  notice.value = null;
  try {
    if (name !== "backprop" && name !== "train") throw new Error("it names no view of this page");
    if (content !== undefined && name === "train") {
      situation.openShared(await readLink(content, situation.Situation));
    } else if (content !== undefined) {
      drafts.openShared(await readLink(content, drafts.Shared));
    }
    view.value = name;
  } catch (error) {
    const why = (error as Error).message;
    notice.value = `This link cannot be opened: ${why}. Your own work is unchanged.`;
  }
  // The content is stored now. A reload must bring back the edits to it, and not the link again.
  history.replaceState(null, "", location.href.split("#")[0]);
}
