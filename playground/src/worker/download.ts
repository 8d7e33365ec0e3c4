import type { RuntimeFile } from "./protocol.ts";

/** Fetches all the files at once, and reports how many bytes of them have arrived. */
export async function download(
  files: RuntimeFile[],
  site: string,
  onProgress: (bytes: number) => void,
): Promise<Map<string, ArrayBuffer>> {
  let arrived = 0;

  async function fetchOne(file: RuntimeFile): Promise<[string, ArrayBuffer]> {
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform(chunk, stream) {
        arrived += chunk.length;
        onProgress(arrived);
        stream.enqueue(chunk);
      },
    });
    try {
      const response = await fetch(new URL(file.path, site));
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      const content = await new Response(response.body?.pipeThrough(counter)).arrayBuffer();
      if (content.byteLength !== file.size) throw new Error("it arrived incomplete");
      return [file.name, content];
    } catch (error) {
      const why = (error as Error).message;
      throw new Error(`The download of ${file.name} failed (${why}). Check your connection.`);
    }
  }

  return new Map(await Promise.all(files.map(fetchOne)));
}
