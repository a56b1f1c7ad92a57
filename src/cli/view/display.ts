import type { WriteStream } from "node:tty";
import { createLogUpdate } from "log-update";
import { changesOf } from "./changes.js";
import { pictureOf, type Scene } from "./picture.js";
import { coloured, plain } from "./states.js";

const CLEAR_SCREEN = "\x1b[2J\x1b[H";

interface Display {
  show(scene: Scene): void;
  /** Leaves the last frame on the screen, and shows the cursor again. */
  close(): void;
}

/** Redraws the progress in place on a terminal that supports it, and prints plain lines anywhere else. */
export function openDisplay(stream: WriteStream): Display {
  const canDraw = stream.isTTY && stream.columns > 0 && stream.rows > 0 && process.env.TERM !== "dumb";
  return canDraw ? livePicture(stream) : plainLines(stream);
}

function livePicture(stream: WriteStream): Display {
  const paint = process.env.NO_COLOR ? plain : coloured;
  const update = createLogUpdate(stream);
  // After a resize the terminal may rewrap the old frame, so we no longer know how many lines to erase.
  const startOver = () => {
    update.clear();
    stream.write(CLEAR_SCREEN);
  };
  stream.on("resize", startOver);
  return {
    // Leave the last row free for the cursor.
    show: (scene) => update(pictureOf(scene, stream.columns, stream.rows - 1, paint).join("\n")),
    close() {
      stream.off("resize", startOver);
      update.done();
      stream.write("\n");
    },
  };
}

function plainLines(stream: WriteStream): Display {
  let last: Scene | undefined;
  return {
    show(scene) {
      const warnings = scene.warnings.filter((line) => !last?.warnings.includes(line));
      const changes = scene.run === last?.run ? [] : changesOf(scene.run, last?.run);
      for (const line of [...warnings, ...changes]) stream.write(`${line}\n`);
      last = scene;
    },
    close() {},
  };
}
