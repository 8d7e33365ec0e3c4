import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test as plainTest } from "@playwright/test";
import { DEFAULTS, layers } from "../src/train/settings.ts";
import { expect, link, Playground, sizeOfSite, test } from "./page.ts";

test("code from a link waits for Run, and leaves the visitor's own alone", async ({
  site,
  page,
}) => {
  await site.openBackprop();
  await site.run("teacher = Value(3.0)\nteacher * teacher");
  await page.getByLabel("Drag teacher").fill("2");
  await site.button("Gradient check").click();
  const shared = await site.copied("Share");
  await site.button("Graph").click();
  await site.run("mine = Value(5.0)\nmine * mine");
  await page.getByLabel("Drag mine").fill("4");

  await page.goto(shared);
  await expect(page.getByText("This code came from a link")).toBeVisible();
  await page.reload();
  await expect(site.editor).toContainText("teacher");
  await site.choose("Example", "neuron");
  await site.expectGradient("mine", 8); // so Python is up, and the link's code could have run
  await site.choose("Example", "link 1");
  await expect(page.getByText("This code came from a link")).toBeVisible();
  await expect(page.locator(".result")).toHaveCount(0);
  await site.button("Run this code").click();
  await site.expectGradient("teacher", 4);
  await expect(page.locator(".verdict")).toHaveText("Pass");
});

test("a link and a reload bring back the very same network", async ({ site, page, browser }) => {
  await page.goto("./#train");
  await site.choose("Dropout", "0.2");
  await site.playPast(15);
  await site.copied("Copy as Python"); // its answer comes after the last epoch's
  const [epoch, loss] = [await site.epoch(), await site.loss("test").getAttribute("data-loss")];
  await page.getByLabel("Example number").fill("7");
  await page.keyboard.press("Enter");
  const shared = await site.copied("Share");

  await page.goto(link("train", { settings: { ...DEFAULTS, data: "xor" }, epoch: 3 }));
  await site.expectEpoch(3);
  await site.button("Back to my own").click();
  await page.reload();
  await site.expectEpoch(epoch);
  await expect(site.loss("test")).toHaveAttribute("data-loss", `${loss}`);

  const student = new Playground(await browser.newPage());
  await student.page.goto(shared);
  await student.expectEpoch(epoch);
  await expect(student.loss("test")).toHaveAttribute("data-loss", `${loss}`);
  await expect(student.page.locator(".by-layer")).toContainText("example 7");
  await student.page.close();
});

test("a broken link, or too large a network, gets a message", async ({ site, page }) => {
  const network = (...sizes: number[]) =>
    link("train", { settings: { ...DEFAULTS, layers: layers("tanh", ...sizes) }, epoch: 0 });
  const cases = [
    [link("backprop", { code: "a*b" }).slice(0, -5), "damaged or cut short"],
    [link("backprop", { code: 7 }), "code:"],
    ["./#nowhere=1", "names no view"],
    [network(5000), "32 units at most"],
    [network(...Array(9).fill(2)), "limit is 8 layers"],
    [
      link("train", { settings: { ...DEFAULTS, init: "he'); import os #" }, epoch: 0 }),
      "settings.init",
    ],
  ];
  for (const [address, message] of cases) {
    await page.goto(address);
    await expect(site.alert).toContainText(message);
  }
  await expect(page.locator(".result")).toBeVisible();
});

test("text stays text, and output is shown in a sandbox", async ({ site, page }) => {
  const text = "<b id=bold>x</b>";
  await site.openBackprop();
  await site.run(`a = Value(2.0, label="${text}")\nprint("${text}")\ny = a * a`);
  await expect(site.frame("Graph").locator("svg")).toContainText(text);
  await site.button("Output •").click();
  await expect(site.frame("Output").locator("pre")).toHaveText(text);
  await site.run(`raise ValueError("${text}")`);
  await expect(site.alert).toContainText(text);

  const script = "try { parent.document.title = 'reached' } catch { document.write('shut out') }";
  await site.run(
    `class Page:\n    def _repr_html_(self): return "<script>${script}</script>"\nPage()`,
  );
  await expect(site.frame("Output").getByText("shut out")).toBeVisible();
  await expect(page).toHaveTitle("tinygrad_edu playground");
});

plainTest("the visitor's Python can reach this site, and no other", async ({ page, baseURL }) => {
  let visits = 0;
  const other = createServer((_, response) => {
    visits++;
    response.writeHead(200, { "Access-Control-Allow-Origin": "*" }).end();
  });
  await new Promise<void>((listening) => other.listen(0, "127.0.0.1", listening));
  const site = new Playground(page);
  const fetching = (url?: string) => `from js import XMLHttpRequest
request = XMLHttpRequest.new()
request.open("GET", "${url}", False)
request.send()
request.status`;
  try {
    await site.openBackprop();
    await site.run(fetching(baseURL));
    await expect(site.frame("Output").locator("pre")).toHaveText("200");
    await site.run(fetching(`http://127.0.0.1:${(other.address() as AddressInfo).port}/`));
    await expect(site.alert).toContainText("Line 4");
    expect(visits).toBe(0);
  } finally {
    other.close();
  }
});

test("a failed download is named, and can be tried again", async ({ site, page, context }) => {
  await context.route("**/numpy*.whl", (route) => route.fulfill({ status: 503 }));
  await page.goto("./");
  await expect(site.alert).toContainText(/numpy.*failed.*503/);
  await site.button("Train").click();
  await expect(site.alert).toContainText(/numpy.*failed.*503/);
  await context.unrouteAll();
  await site.button("Try again").click();
  await site.expectEpoch(0);
});

plainTest("the site is under 30 MB", () => {
  expect(sizeOfSite()).toBeLessThan(30e6);
});
