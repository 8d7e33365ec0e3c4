// A link carries its content after the #, which browsers never send to a server.

import * as v from "valibot";

const LONGEST = 60_000; // characters

export async function makeLink(view: string, content: unknown): Promise<string> {
  const packed = through(new CompressionStream("deflate"), JSON.stringify(content));
  const binary = Array.from(new Uint8Array(await packed.arrayBuffer()), (byte) =>
    String.fromCharCode(byte),
  ).join("");
  const text = btoa(binary).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  if (text.length > LONGEST) {
    throw new Error(`This is too much for a link, whose limit is ${LONGEST} characters.`);
  }
  return `${location.href.split("#")[0]}#${view}=${text}`;
}

export async function readLink<T>(text: string, schema: v.GenericSchema<unknown, T>): Promise<T> {
  if (text.length > LONGEST) throw new Error(`it is longer than ${LONGEST} characters`);
  let content: unknown;
  try {
    const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
    const bytes = Uint8Array.from(binary, (character) => character.charCodeAt(0));
    content = await through(new DecompressionStream("deflate"), bytes).json();
  } catch {
    throw new Error("it is damaged or cut short. Ask for it again, and copy all of it");
  }
  const parsed = v.safeParse(schema, content, { abortEarly: true });
  if (parsed.success) return parsed.output;
  const [issue] = parsed.issues;
  throw new Error(`${v.getDotPath(issue) ?? "its content"}: ${issue.message}`.slice(0, 300));
}

function through(stream: CompressionStream | DecompressionStream, content: BlobPart): Response {
  return new Response(new Blob([content]).stream().pipeThrough(stream));
}
