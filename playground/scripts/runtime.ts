// Gathers what the worker downloads: Pyodide, the library's own wheel, the wheels that it needs,
// and the playground's Python.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { loadPyodide } from "pyodide";
import type { RuntimeFile } from "../src/worker/protocol.ts";

const PLAYGROUND = dirname(dirname(fileURLToPath(import.meta.url)));
const PYODIDE = join(PLAYGROUND, "node_modules", "pyodide");
const WORK = join(PLAYGROUND, ".runtime");
export const PUBLIC = join(WORK, "public");

type File = [name: string, content: Uint8Array];

export async function gatherRuntime(): Promise<RuntimeFile[]> {
  const wheels = [...ownWheel(), ...requiredWheels()];
  const files = [...filesIn(PYODIDE, ".wasm"), ...wheels, ...(await precompiled(wheels))];
  rmSync(PUBLIC, { recursive: true, force: true });
  return files.map(publish);
}

function ownWheel(): File[] {
  const folder = join(WORK, "own");
  rmSync(folder, { recursive: true, force: true });
  pip("wheel", "--wheel-dir", folder, dirname(PLAYGROUND));
  return filesIn(folder, ".whl");
}

/** The wheels in requirements.txt, for the Python that this Pyodide is. */
function requiredWheels(): File[] {
  const requirements = join(PLAYGROUND, "requirements.txt");
  const { info } = JSON.parse(readFileSync(join(PYODIDE, "pyodide-lock.json"), "utf8"));
  const folder = join(WORK, `wheels-${digest(readFileSync(requirements))}`);
  pip(
    "download",
    ...["--dest", folder, "--requirement", requirements],
    ...["--platform", `pyemscripten_${info.abi_version}_wasm32`, "--python-version", info.python],
  );
  return filesIn(folder, ".whl");
}

async function precompiled(wheels: File[]): Promise<File[]> {
  const python = await loadPyodide();
  const extractDir = python.runPython("import site; site.getsitepackages()[0]");
  for (const [, content] of wheels) python.unpackArchive(content, "zip", { extractDir });
  for (const folder of ["/out", `${extractDir}/playground`]) python.FS.mkdirTree(folder);
  for (const [name, content] of filesIn(join(PLAYGROUND, "python", "playground"), ".py")) {
    python.FS.writeFile(`${extractDir}/playground/${name}`, content);
  }
  python.runPython(readFileSync(join(PLAYGROUND, "scripts", "precompile.py"), "utf8"));
  const names = ["python_stdlib.zip", "playground.zip"];
  return names.map((name) => [name, python.FS.readFile(`/out/${name}`)]);
}

function pip(...args: string[]) {
  const python = process.env.PYTHON ?? (process.platform === "win32" ? "py" : "python3");
  const quietly = ["--no-deps", "--quiet", "--disable-pip-version-check"];
  execFileSync(python, ["-m", "pip", ...args, ...quietly], { stdio: "inherit" });
}

/** A file's address names its content, so that no browser mixes two builds from its cache. */
function publish([name, content]: File): RuntimeFile {
  const path = `python/${digest(content)}/${name}`;
  mkdirSync(dirname(join(PUBLIC, path)), { recursive: true });
  writeFileSync(join(PUBLIC, path), content);
  return { name, path, size: content.length };
}

function filesIn(folder: string, ending: string): File[] {
  const names = readdirSync(folder).filter((name) => name.endsWith(ending));
  return names.map((name) => [name, new Uint8Array(readFileSync(join(folder, name)))]);
}

function digest(content: Uint8Array): string {
  return createHash("sha256").update(content).digest("hex").slice(0, 10);
}
