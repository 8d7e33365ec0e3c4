// Takes the README's picture of the built site: `npm run picture`.

import { PRESETS } from "../src/train/presets.ts";
import { test } from "../tests/page.ts";

test.use({ deviceScaleFactor: 1.25 });

test("the README's picture", async ({ site, page }) => {
  await site.openTrain(PRESETS.spirals.changes, 100);
  await page.evaluate(() => document.fonts.ready.then(() => new Promise(requestAnimationFrame)));
  await page.screenshot({ path: "../docs/pictures/playground.png" });
});
