// The flags that `install`, `manifests` and `uninstall` share.
import { type Command, InvalidArgumentError, Option } from "commander";
import { UserError } from "../core/errors.js";
import type { Toleration } from "../install/workload.js";

export interface ImageFlags {
  image?: string;
  crdsOnly?: boolean;
}

export function imageOption(): Option {
  return new Option("--image <image>", "the controller's image").conflicts("crdsOnly").argParser((image) => {
    if (!/^\S+$/.test(image)) throw new InvalidArgumentError("Give a name such as registry.example.com/operator:1.0.");
    return image;
  });
}

export interface TolerateFlags {
  /** False after --no-tolerate. */
  tolerate?: string[] | false;
}

const TAINT_KEY = /^([a-z\d]([-a-z\d.]{0,251}[a-z\d])?\/)?[A-Za-z\d]([-\w.]{0,61}[A-Za-z\d])?$/;

export function tolerateOption(): Option {
  return new Option("--tolerate <key>", "let the controller's pods tolerate the taints with this key; repeatable")
    .conflicts("crdsOnly")
    .argParser((key, earlier: TolerateFlags["tolerate"]) => {
      if (TAINT_KEY.test(key)) return [...new Set([...(earlier || []), key])];
      throw new InvalidArgumentError(
        "Give only the taint's key, such as example.com/not-set-up, with no value or effect.",
      );
    });
}

export function tolerationsFrom({ tolerate }: TolerateFlags): Toleration[] | undefined {
  return tolerate === false ? [] : tolerate?.map((key) => ({ key, operator: "Exists" }));
}

export function warnOfDefaultImage(programName: string, defaultImage: string, flags: ImageFlags): void {
  if (flags.image || flags.crdsOnly) return;
  console.error(
    `note: the image ${defaultImage} is not published. Build and push one, and name it with --image;\n` +
      `or use --crds-only, and run \`${programName} controller\` from this machine.`,
  );
}

/** A hook for the commands that install and remove the operator, whose namespace is fixed. */
export function refuseNamespace(command: Command): void {
  if (command.optsWithGlobals().namespace === undefined) return;
  const canBeLimited = command.options.some(({ long, hidden }) => long === "--watch-namespace" && !hidden);
  throw new UserError(
    `\`${command.name()}\` takes no --namespace: the operator runs in a namespace of its own.\n` +
      (canBeLimited ? "To choose the namespaces that it serves, use --watch-namespace." : "Leave the flag out."),
  );
}

export function parseNamespace(text: string): string {
  if (/^[a-z\d]([a-z\d-]{0,61}[a-z\d])?$/.test(text)) return text;
  throw new InvalidArgumentError("Give a namespace's name: lower-case letters, digits and dashes.");
}
