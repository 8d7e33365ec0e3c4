import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { defineConfig } from "@playwright/test";
import { PYTHON } from "./tests/library.ts";

const PORT = 4179;

const chromiumOnPath = (process.env.PATH ?? "")
  .split(delimiter)
  .flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((x) => join(folder, x)),
  )
  .find(existsSync);

export default defineConfig({
  projects: [
    { name: "tests", testDir: "tests" },
    { name: "benchmark", testDir: "benchmarks", testMatch: "speed.ts" },
    { name: "picture", testDir: "scripts", testMatch: "picture.ts" },
  ],
  workers: 1,
  timeout: 300_000,
  expect: { timeout: 60_000 }, // Python's start can be slow on a busy machine
  forbidOnly: true,
  reporter: "list",
  use: {
    // The plainest of file servers, with the site under a sub-path.
    baseURL: `http://127.0.0.1:${PORT}/dist/`,
    viewport: { width: 1280, height: 720 },
    launchOptions: { executablePath: chromiumOnPath, args: ["--disable-gpu"] },
  },
  webServer: {
    command: `"${PYTHON}" -m http.server ${PORT} --bind 127.0.0.1`,
    url: `http://127.0.0.1:${PORT}/dist/`,
    stderr: "ignore",
  },
});
