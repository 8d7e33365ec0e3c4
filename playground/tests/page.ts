// The playground as a visitor works it. Every test also fails on an error or a foreign request.

import { readdirSync, statSync } from "node:fs";
import { deflateSync } from "node:zlib";
import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { DEFAULTS, type Settings } from "../src/train/settings.ts";

export { expect };

export class Playground {
  constructor(readonly page: Page) {}

  button = (name: string) => this.page.getByRole("button", { name, exact: true });
  choose = (label: string, value: string) =>
    this.page.getByRole("combobox", { name: label, exact: true }).selectOption(value);
  frame = (title: string) => this.page.frameLocator(`iframe[title="${title}"]`);

  get editor() {
    return this.page.locator(".cm-content");
  }
  get alert() {
    return this.page.getByRole("alert");
  }
  get diagnosis() {
    return this.page.getByRole("region", { name: "Diagnosis" });
  }

  async openBackprop() {
    await this.page.goto("./");
    await expect(this.page.locator(".result")).toBeVisible();
  }

  async run(code: string) {
    await this.editor.fill(code);
    await this.button("Run").click();
  }

  async expectGradient(leaf: string, wanted: number) {
    await expectNumber(this.page.locator(`[data-leaf="${leaf}"]`), "gradient", wanted);
  }

  async openTrain(changes: Partial<Settings> = {}, epoch = 0) {
    await this.page.goto(link("train", { settings: { ...DEFAULTS, ...changes }, epoch }));
    await this.expectEpoch(epoch);
  }

  epoch = () => numberIn(this.page.locator("[data-epoch]"), "epoch");
  loss = (part: string) => this.page.locator(`.scores .${part} [data-loss]`);

  async expectEpoch(epoch: number) {
    await expect(this.page.locator("[data-epoch]")).toHaveAttribute("data-epoch", `${epoch}`);
  }

  async playPast(epoch: number) {
    await this.button("Play").click();
    await expect.poll(this.epoch).toBeGreaterThan(epoch);
    await this.button("Pause").click();
  }

  /** The text of the dialog that the button opens. */
  async copied(button: string): Promise<string> {
    await this.button(button).click();
    const text = await this.page.getByRole("dialog").getByRole("textbox").inputValue();
    await this.button("Close").click();
    return text;
  }

  async upload(content: string | Buffer, name = "table.csv") {
    const file = { name, mimeType: "text/csv", buffer: Buffer.from(content) };
    await this.page.getByLabel("CSV file").setInputFiles(file);
  }
}

export function link(view: string, content: unknown): string {
  return `./#${view}=${deflateSync(JSON.stringify(content)).toString("base64url")}`;
}

/** In bytes. */
export function sizeOfSite(): number {
  const dist = new URL("../dist/", import.meta.url);
  const files = readdirSync(dist, { recursive: true, encoding: "utf8" });
  return files.reduce((sum, file) => sum + statSync(new URL(file, dist)).size, 0);
}

export async function numberIn(element: Locator, name: string): Promise<number> {
  return Number(await element.getAttribute(`data-${name}`));
}

/** WebAssembly and the processor round a little differently, so nine digits have to agree. */
export async function expectNumber(element: Locator, name: string, wanted: number) {
  const gap = async () => Math.abs((await numberIn(element, name)) - wanted);
  await expect.poll(gap, `${name} is ${wanted}`).toBeLessThanOrEqual(1e-9 * Math.abs(wanted));
}

export const test = base.extend<{ site: Playground }>({
  site: async ({ page, context, baseURL }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    context.on("request", (request) => {
      const url = request.url();
      if (/^http/.test(url) && !url.startsWith(`${baseURL}`)) faults.push(`a request for ${url}`);
      if (request.method() !== "GET") faults.push(`a ${request.method()} to ${url}`);
    });
    await use(new Playground(page));
    expect(faults).toEqual([]);
  },
});
