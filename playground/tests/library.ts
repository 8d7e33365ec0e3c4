// The installed library, whose numbers the page's are compared with.

import { execFileSync } from "node:child_process";
import { tmpdir } from "node:os";
import { fileURLToPath } from "node:url";

const IN_VENV = process.platform === "win32" ? "Scripts/python.exe" : "bin/python";
export const PYTHON =
  process.env.PYTHON ?? fileURLToPath(new URL(`../../.venv/${IN_VENV}`, import.meta.url));

const IMPORTS = `
import json
import numpy as np
import tinygrad_edu as tg
from tinygrad_edu import Value, nn
`;

export function printedBy(script: string): string {
  return execFileSync(PYTHON, ["-X", "utf8", "-"], {
    input: script,
    cwd: tmpdir(),
    encoding: "utf8",
  });
}

/** The numbers that `expression` comes to after `code` has run. */
export function numbersFrom(code: string, expression: string): number[] {
  const printed = printedBy(
    `${IMPORTS}\n${code}\nprint(json.dumps(np.ravel(${expression}).tolist()))`,
  );
  return JSON.parse(printed.trim().split("\n").at(-1) ?? "");
}
