import type { WriteStream } from "node:tty";
import { createLogUpdate } from "log-update";
import { table } from "../layout.js";
import { paintFor } from "../states.js";
import { describeWait } from "../wording.js";
import { changesOf } from "./changes.js";
import { pictureOf, type Scene } from "./picture.js";

const CLEAR_SCREEN = "\x1b[2J\x1b[H";

interface Display {
  show(scene: Scene): void;
  /** Hands the terminal over until the next frame, with the cursor visible. */
  erase(): void;
  /** Leaves the last frame on the screen, and shows the cursor again. */
  close(): void;
}

/** Redraws the progress in place on a terminal that supports it, and prints plain lines anywhere else. */
export function openDisplay(stream: WriteStream): Display {
  const canDraw = stream.isTTY && stream.columns > 0 && stream.rows > 0 && process.env.TERM !== "dumb";
  return canDraw ? livePicture(stream) : plainLines(stream);
}

function livePicture(stream: WriteStream): Display {
  const paint = paintFor(stream);
  const update = createLogUpdate(stream);
  let hasFrame = false;
  // After a resize the terminal may rewrap the old frame, so we no longer know how many lines to erase.
  const startOver = () => {
    if (!hasFrame) return;
    update.clear();
    stream.write(CLEAR_SCREEN);
  };
  stream.on("resize", startOver);
  // A warning printed below the frame would be erased with it. So the frame goes first, and is drawn again below.
  const printError = console.error;
  console.error = (...parts) => {
    if (hasFrame) update.clear();
    printError(...parts);
  };
  return {
    show(scene) {
      hasFrame = true;
      // Leave the last row free for the cursor.
      update(pictureOf(scene, stream.columns, stream.rows - 1, paint).join("\n"));
    },
    erase() {
      hasFrame = false;
      update.clear();
      update.done();
    },
    close() {
      console.error = printError;
      stream.off("resize", startOver);
      update.done();
      if (hasFrame) stream.write("\n");
    },
  };
}

function plainLines(stream: WriteStream): Display {
  let last: Scene | undefined;
  return {
    show(scene) {
      const warnings = scene.warnings.filter((line) => !last?.warnings.includes(line));
      const changes = scene.run === last?.run ? [] : changesOf(scene.run, last?.run);
      // A new wait repeats the command, even if it is that of the wait before.
      const isNewWait = describeWait(scene.run) !== (last && describeWait(last.run));
      const steps = scene.steps.filter(([, command]) => isNewWait || !last?.steps.some((step) => step[1] === command));
      for (const line of [...warnings, ...changes, ...table(steps)]) stream.write(`${line}\n`);
      last = scene;
    },
    erase() {},
    close() {},
  };
}
