// Measures the built site: `npm run benchmark`. It prints the table of docs/playground.md.

import { cpus } from "node:os";
import { type Browser, type Page, test } from "@playwright/test";
import { PRESETS } from "../src/train/presets.ts";
import { numbersFrom } from "../tests/library.ts";
import { expect, Playground, sizeOfSite } from "../tests/page.ts";

const STARTS = 5;
const TRAINING_SECONDS = 10;

/** From the first request to the graph on the screen, in a profile with nothing cached. */
async function secondsToFirstGraph(browser: Browser): Promise<number> {
  const site = new Playground(await browser.newPage());
  const start = performance.now();
  await site.page.goto("./", { waitUntil: "commit" });
  await site.frame("Graph").locator("[data-name=w]").waitFor();
  const seconds = (performance.now() - start) / 1000;
  await site.page.close();
  return seconds;
}

/** A click waits for the page to be free, so the longest gap between frames is its longest wait. */
function watchTraining(page: Page, seconds: number) {
  return page.evaluate(async (seconds) => {
    const epoch = () => Number(document.querySelector<HTMLElement>("[data-epoch]")?.dataset.epoch);
    const nextFrame = () => new Promise(requestAnimationFrame).then(() => performance.now());
    const [times, epochs] = [[await nextFrame()], [epoch()]];
    while (times[times.length - 1] - times[0] < 1000 * seconds) {
      times.push(await nextFrame());
      epochs.push(epoch());
    }
    const elapsed = (times[times.length - 1] - times[0]) / 1000;
    return {
      epochs: (epoch() - epochs[0]) / elapsed,
      pictures: (new Set(epochs).size - 1) / elapsed,
      longestGap: Math.max(...times.slice(1).map((time, i) => time - times[i])),
    };
  }, seconds);
}

function epochsOfInstalledLibrary(script: string): number {
  const timed = `${script}
import time
start = time.perf_counter()
for _ in range(200):
    train_one_epoch()`;
  return numbersFrom(timed, "200 / (time.perf_counter() - start)")[0];
}

test("start, size and training speed", async ({ browser, page }) => {
  const starts: number[] = [];
  for (let i = 0; i < STARTS; i++) starts.push(await secondsToFirstGraph(browser));
  starts.sort((a, b) => a - b);
  const [fastest, median, slowest] = [0, (STARTS - 1) / 2, STARTS - 1].map((i) =>
    starts[i].toFixed(1),
  );

  const site = new Playground(page);
  await site.openTrain(PRESETS.spirals.changes);
  const script = await site.copied("Copy as Python");
  await site.button("Play").click();
  await expect.poll(site.epoch).toBeGreaterThan(0);
  const { epochs, pictures, longestGap } = await watchTraining(page, TRAINING_SECONDS);
  await page.close();
  const installed = epochsOfInstalledLibrary(script);

  const rows = [
    ["What", "Measured", "Aim"],
    ["---", "---", "---"],
    ["first graph, with a cold cache", `${median} s (${fastest} to ${slowest})`, "10 s at most"],
    ["the whole site", `${(sizeOfSite() / 1e6).toFixed(1)} MB`, "under 30 MB"],
    ["epochs a second, with live pictures", epochs.toFixed(0), "20 or more"],
    ["that, as a share of the installed library's", (epochs / installed).toFixed(2), ""],
    ["pictures a second", pictures.toFixed(0), ""],
    ["longest wait for a control meanwhile", `${longestGap.toFixed(0)} ms`, ""],
  ];
  for (const row of rows) console.log(`| ${row.join(" | ")} |`);
  console.log(`\nChromium ${browser.version()} on ${cpus().length} cores of ${cpus()[0].model}.`);
});
