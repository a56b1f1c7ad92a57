// The flags that depend on the operator. They need it loaded, so a command gets them only when it is about to run.
import { type Command, InvalidArgumentError, Option } from "commander";
import { UserError } from "../core/errors.js";
import type { Setting } from "../runtime/definitions/config.js";
import type { Operator } from "../runtime/definitions/operator.js";
import { parseNamespace } from "./install-flags.js";
import type { LoadOperator } from "./program.js";

interface Chosen {
  /** The features that were turned off. */
  without: string[];
  /** Empty after --no-watch-namespace. */
  watchNamespaces?: string[];
  /** The text of each setting that was given, by its field. */
  config: Record<string, string>;
  resetConfig?: boolean;
}

interface Use {
  /** The command makes the controller's objects, and does not run it. */
  installs?: boolean;
  /** The command keeps what it was given the last time. */
  keeps?: boolean;
  ifServingWebhooks?: Option[];
}

const lateFlags = new WeakMap<Command, () => Promise<void>>();

/** Adds the flags that a command gets only when it is about to run, for code that lists flags without running it. */
export async function addLateFlags(command: Command): Promise<void> {
  const add = lateFlags.get(command);
  lateFlags.delete(command);
  await add?.();
}

/** Arranges for the flags of the operator's features, namespaces and settings. The result tells what was given. */
export function addOperatorFlags(command: Command, loadOperator: LoadOperator, use: Use): () => Chosen {
  const chosen: Chosen = { without: [], config: {} };
  command.parent?.hook("preSubcommand", (_, next) => addLateFlags(next));

  /** An option that changes the Deployment makes no sense with --crds-only. */
  function add(option: Option, onGiven: (text: string | null) => void): void {
    command.addOption(option.conflicts("crdsOnly")).on(`option:${option.name()}`, onGiven);
  }

  lateFlags.set(command, async () => {
    const operator = await loadOperator();
    const { settingsOf } = await import("../runtime/definitions/config.js");
    const { servesWebhooks } = await import("../runtime/definitions/operator.js");
    const settings = settingsOf(operator);

    const features = use.installs ? (await import("../install/objects.js")).featuresOf(operator) : [];
    for (const { name, description } of features) {
      command.option(`--no-${name}`, `do without ${description}`);
      command.on(`option:no-${name}`, () => chosen.without.push(name));
    }
    const readWatched = () => {
      chosen.watchNamespaces = command.opts().watchNamespace || [];
    };
    add(watchOption(operator), readWatched);
    if (use.keeps && !operator.needsAllNamespaces) {
      add(new Option("--no-watch-namespace", "work in all namespaces again"), readWatched);
    }
    if (use.keeps && settings.length > 0) {
      add(new Option("--reset-config", "forget the settings of earlier installs, which are otherwise kept"), () => {
        chosen.resetConfig = true;
      });
    }
    if (servesWebhooks(operator)) for (const option of use.ifServingWebhooks ?? []) command.addOption(option);

    for (const setting of settings) {
      const { field, flag, isList } = setting;
      const option = settingOption(setting, use);
      refuseClash(command, field, option);
      add(option, (text) => {
        const earlier = isList && chosen.config[field];
        chosen.config[field] = earlier ? `${earlier},${text}` : (text ?? "true");
      });
      if (!isSwitch(setting)) continue;
      const off = new Option(flag.replace("--", "--no-"), `the same as ${flag}=false`);
      refuseClash(command, field, off);
      add(off.helpGroup("Settings:").hideHelp(setting.default !== true), () => {
        chosen.config[field] = "false";
      });
    }
  });
  return () => chosen;
}

function watchOption({ name, needsAllNamespaces }: Operator): Option {
  return new Option("--watch-namespace <a,b>", "work only in these namespaces, with no rights in others")
    .hideHelp(needsAllNamespaces === true)
    .argParser((text, earlier: string[] | false | undefined) => {
      if (needsAllNamespaces) throw new InvalidArgumentError(`${name} must see all namespaces. Leave the flag out.`);
      return [...new Set([...(earlier || []), ...text.split(",").map(parseNamespace)])];
    });
}

function refuseClash(command: Command, field: string, option: Option): void {
  const taken = [...command.options, ...(command.parent?.options ?? []), new Option("--help")];
  // Commander takes --x and --no-x for two forms of one flag.
  const other = taken.find(
    (each) => each.long === option.long || (!option.negate && each.attributeName() === option.attributeName()),
  );
  if (!other) return;
  throw new UserError(
    `The config field "${field}" would be the flag ${option.long}, but \`${command.name()}\` already has ${other.long}. Rename the field.`,
  );
}

function isSwitch({ type, isList }: Setting): boolean {
  return type === "boolean" && !isList;
}

function settingOption(setting: Setting, { installs }: Use): Option {
  const { flag, variable, type, isList, isRequired, choices, description = "" } = setting;
  const value = isSwitch(setting) ? "[true|false]" : isList ? "<a,b>" : type === "number" ? "<number>" : "<text>";
  const facts = [
    isRequired && "required",
    choices && `choices: ${choices.join(", ")}`,
    setting.default !== undefined && `default: ${String(setting.default) || "none"}`,
    // Only the controller reads variables, so that an install never copies a secret from a shell into a Deployment.
    !installs && `variable: ${variable}`,
  ].filter(Boolean);
  const option = new Option(
    `${flag} ${value}`,
    `${description}${facts.length > 0 ? ` (${facts.join("; ")})` : ""}`.trim(),
  );
  // A field such as noProxy turns nothing off.
  option.negate = false;
  return option.helpGroup("Settings:");
}
