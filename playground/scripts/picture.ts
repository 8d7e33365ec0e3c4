// Takes the README's picture of the built site: `npm run picture`.

import { expect, test } from "../tests/page.ts";

const EPOCHS = 100;

test.use({ deviceScaleFactor: 1.25 });

test("the README's picture", async ({ site, page }) => {
  await page.goto("./#train");
  await site.choose("Preset", "spirals");
  await expect(page.locator(".by-layer")).toContainText("480 examples");
  for (let epoch = 0; epoch < EPOCHS; epoch++) await site.button("Train one epoch").press("Enter");
  await site.expectEpoch(EPOCHS);
  await site.button("Train one epoch").blur();
  await page.evaluate(() => document.fonts.ready.then(() => new Promise(requestAnimationFrame)));
  await page.screenshot({ path: "../docs/pictures/playground.png" });
});
