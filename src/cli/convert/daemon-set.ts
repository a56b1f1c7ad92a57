import type { PodSpec } from "../../api/fields/template-parts.js";
import { runSpecFor } from "../input/file/manifest-file.js";
import { ENTER_HOST } from "../task/host.js";
import type { Container } from "../task/steps.js";
import { type Conversion, NotConvertible, readPodTemplate, type Source, strategyFor } from "./conversion.js";
import { hasInnerWait, withoutWait } from "./endless-wait.js";

/** The startup-script image runs the variable of that name with the node's bash, and then loops for ever. */
function isStartupScript({ image = "", command, args, env = [] }: Container): boolean {
  const hasScript = env.some(({ name }) => name === "STARTUP_SCRIPT");
  return hasScript && !command && !args && /(^|\/)startup-script([:@]|$)/.test(image);
}

/** What else changes when a script no longer waits. Each text follows the container's name. */
function cautionsFor({ command = [], args = [], readinessProbe }: Container, script: string, wait: string): string[] {
  const code = script.replace(/^[ \t]*#.*/gm, "").replace(/(\\|&&|\|)[ \t]*\n/g, "$1 ");
  const shellCall = [...command, ...args].filter((word) => !/\s/.test(word)).join(" ");
  const stopsAtFailure = /\bset +-[a-z]*e|\berrexit\b/.test(code) || /sh( -\w+)* -[a-z]*e/.test(shellCall);
  const background = [...code.matchAll(/(?<![&|<>])&(?=\s|$)/g)].at(-1);
  return [
    !stopsAtFailure &&
      /[;\n]/.test(code.trim()) &&
      "has no set -e, so a node succeeds if the script's last command does, even if an earlier one failed.",
    background &&
      !/\bwait\b/.test(code.slice(background.index)) &&
      "starts a process in the background, which is now killed when the script ends.",
    hasInnerWait(code) && "has another endless wait. Replace it with exit, or a node that reaches it never finishes.",
    /^\S*( \S*)?sleep +\d/.test(wait) &&
      "ran again each time its sleep ended, and now does not. If it should repeat, use a ClusterCronJob.",
    /\btrap\b.{0,200}\b(EXIT|(?<!exit )0)\b/.test(code) &&
      "has an EXIT trap, which now runs as soon as the work is done. Check that it undoes nothing.",
    /\btrap\b.{0,200}\b(SIG)?(TERM|15)\b/.test(code) && "has a trap for a signal. Deleting a NodeSetup undoes nothing.",
    readinessProbe && "has a readinessProbe, which no longer decides success. Make that check in the script.",
  ].filter((caution) => typeof caution === "string");
}

/** The container as a task runs it, or nothing if it only waits. */
function asTask(container: Container, note: Source["note"]): Container | [] {
  const { name, image, command, args, ...others } = container;
  const found = withoutWait(container);
  if ((found || isStartupScript(container)) && container.lifecycle?.postStart) {
    throw new NotConvertible(`container ${name} works in a postStart hook. Move that work to an init container.`);
  }
  if (container.lifecycle?.preStop) note(`Container ${name} has a preStop hook. Deleting a NodeSetup undoes nothing.`);
  if (isStartupScript(container)) {
    note(`Container ${name} gets a command that runs STARTUP_SCRIPT once on the node, in place of its image's loop.`);
    return { ...container, command: [...ENTER_HOST, "bash", "-c", "$(STARTUP_SCRIPT)"] };
  }
  if (!found) {
    note(`Container ${name} is kept as it is. Check that it exits, or its node never finishes.`);
    return container;
  }
  if (!found.working) {
    const fields = Object.keys(others).length > 0 ? `, with its ${Object.keys(others).join(", ")}` : "";
    note(`Container ${name} (${image}) only waits, and is left out${fields}.`);
    if (args && !command) note(`Container ${name} has no command. Check that its image's entrypoint did no work.`);
    return [];
  }
  note(`Container ${name} no longer ends with "${found.wait}". The exit code of its script now decides the result.`);
  for (const caution of cautionsFor(container, found.script ?? "", found.wait)) note(`Container ${name} ${caution}`);
  return found.working;
}

/** Changes the pod so that it ends when its work is done. */
function makeFinite(pod: PodSpec, note: Source["note"]): void {
  const sidecar = pod.initContainers?.find(({ restartPolicy }) => restartPolicy === "Always");
  if (sidecar) throw new NotConvertible(`its sidecar ${sidecar.name} is meant to keep running.`);
  if (!pod.containers.some((container) => withoutWait(container) || isStartupScript(container))) {
    throw new NotConvertible(
      "it has no pause container and no closing sleep, so it looks like a real daemon. " +
        "If it does run once, make that container an init container that exits, and add a pause container.",
    );
  }
  pod.containers = pod.containers.flatMap((container) => asTask(container, note));
  if (pod.containers.length > 0) return;
  // A pod needs one ordinary container. Taking the last init container keeps the order.
  const last = pod.initContainers?.pop();
  if (!last) throw new NotConvertible("its containers only wait, so there is no task to run.");
  pod.containers = [last];
  if (pod.initContainers?.length === 0) delete pod.initContainers;
}

/** A DaemonSet that does its work and then waits, as a NodeSetup. */
export function convertDaemonSet(source: Source): Conversion {
  const { spec, note } = source;
  const { template, pod, nodeNames } = readPodTemplate(source);
  makeFinite(pod, note);
  if (spec.skip("selector")) note("spec.selector is left out: a NodeSetup finds its pods itself.");

  const update = spec.map("updateStrategy");
  if (update.get("type", { type: "string", enum: ["RollingUpdate", "OnDelete"] }) === "OnDelete") {
    note("spec.updateStrategy.type OnDelete has no equivalent: an edit rolls out at once. See strategy.approval.");
  }
  const rolling = update.map("rollingUpdate");
  // Kubernetes lets only one of the two be above 0.
  const [unavailable, surge] = [rolling.amount("maxUnavailable"), rolling.amount("maxSurge")];
  const size = unavailable || surge || 1;
  const soakSeconds = spec.integer("minReadySeconds");
  const run = { ...runSpecFor({ template }), nodeNames, failureStrategy: "exit" as const };
  run.strategy = strategyFor(size, soakSeconds);
  if (soakSeconds) note("spec.minReadySeconds becomes soakSeconds, a wait after each batch.");
  note(
    `Nodes run ${size} at a time. The DaemonSet had that limit only for updates; here the first rollout has it too. ` +
      "A node that fails 7 tries stops the rollout.",
  );
  note("rerunOnBoot is on, because a DaemonSet runs again after a reboot. Remove it if the change outlasts one.");
  if (/(\b|\\n)reboot\b/.test(JSON.stringify([pod.initContainers, pod.containers]))) {
    note("The task mentions reboot. If it reboots its node, use maintenance.awaitReboot in place of rerunOnBoot.");
  }
  return { run, setup: { rerunOnBoot: true } };
}
