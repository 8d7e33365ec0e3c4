import { createLogger, defineConfig, type Plugin } from "vite";
import { gatherRuntime, PUBLIC } from "./scripts/runtime.ts";

/** The worker downloads Pyodide's WebAssembly itself, so Vite must not add a second copy. */
const withoutSecondWasm: Plugin = {
  name: "without-second-wasm",
  enforce: "pre",
  transform: {
    filter: { id: /pyodide\.asm\.mjs/ },
    handler: (code) => code.replace(/new URL\((?="pyodide\.asm\.wasm")/g, "$&/* @vite-ignore */"),
  },
};

/** Pyodide also has code for Node, which a browser never runs and the bundler warns of. */
const logger = createLogger();
const { warn } = logger;
logger.warn = (message, options) => {
  if (!/node_modules.pyodide/.test(message)) warn(message, options);
};

export default defineConfig(async ({ isPreview }) => ({
  base: "./", // every address is relative, so the site works under any path
  customLogger: logger,
  publicDir: PUBLIC,
  define: { RUNTIME_FILES: JSON.stringify(isPreview ? [] : await gatherRuntime()) },
  worker: {
    format: "es" as const,
    plugins: () => [withoutSecondWasm],
  },
  build: { chunkSizeWarningLimit: 3000, license: { fileName: "licenses.md" } },
}));
