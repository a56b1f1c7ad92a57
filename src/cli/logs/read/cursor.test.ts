import { expect, it } from "vitest";
import { KubeletNotice, LogCursor } from "./cursor.js";

const stamp = (nanos) => `2026-01-01T00:00:00.${`${nanos}`.padStart(9, "0")}Z `;

async function read(cursor, reply, size = 7) {
  async function* chunks() {
    for (let at = 0; at < reply.length; at += size) yield reply.slice(at, at + size);
  }
  let text = "";
  for await (const fresh of cursor.read(chunks())) text += fresh;
  return text;
}

it("gives each byte once, wherever two replies break off", async () => {
  // Equal timestamps, timestamps out of order, an empty line, and a last line without its newline.
  const lines = [
    [1, "one\n"],
    [3, "same\n"],
    [3, "same\n"],
    [2, "\n"],
    [4, `${stamp(9)}x\n`],
    [5, "end"],
  ];
  const reply = lines.map(([nanos, line]) => stamp(nanos) + line).join("");
  for (let cut = 0; cut <= reply.length; cut++) {
    const cursor = new LogCursor();
    let text = "";
    for (const end of [cut, (cut * 37) % reply.length, reply.length])
      text += await read(cursor, reply.slice(0, end), 1 + (cut % 50));
    expect([text, cursor.hasGap], `cut at ${cut}`).toEqual([lines.map(([, line]) => line).join(""), false]);
  }
});

it("notices a reply that begins after the place where the last one stopped", async () => {
  const cursor = new LogCursor();
  await read(cursor, `${stamp(1)}old\n`);
  expect([await read(cursor, `${stamp(5)}new\n`), cursor.hasGap]).toEqual(["new\n", true]);
});

it("does not take the kubelet's own words for output", async () => {
  await expect(read(new LogCursor(), "failed to create fsnotify watcher: too many open files")).rejects.toThrow(
    KubeletNotice,
  );
});
