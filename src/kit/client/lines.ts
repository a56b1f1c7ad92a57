import { StringDecoder } from "node:string_decoder";

/** Yields whole lines, however the chunks split lines and characters. A last line that was cut short is dropped. */
export async function* lines(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  let partial = "";
  for await (const chunk of chunks) {
    const pieces = decoder.write(chunk).split("\n");
    pieces[0] = partial + pieces[0];
    partial = pieces.pop() ?? "";
    yield* pieces;
  }
}
