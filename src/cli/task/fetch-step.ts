// The step that holds a task's container open while its files are collected, and the commands with which the collector
// talks to it. They talk through empty files in one folder:
//
//   ready    from the step: the command has ended
//   alive    from the collector: it is still there, so the wait starts over
//   done     from the collector: it has finished. If not everything has arrived, `problem` says why.
import { posix } from "node:path";
import * as z from "zod";
import { type PodSpec, podSpecOf } from "../../api/fields/template-parts.js";
import { sanitizeLine } from "../../kit/commands/sanitize.js";
import { UserError } from "../../kit/index.js";
import { shellWord } from "./shell-word.js";
import { addStep, type Container, splitSteps, stepNamesOf, subjectLine, subjectOf } from "./steps.js";

const VOLUME = "clusterjob-fetch";
const FOLDER = "/.clusterjob-fetch";

/** The container's variable CLUSTERJOB_FETCH_SECONDS takes its place. */
export const WAIT_SECONDS = 600;
const PATIENCE = `\${CLUSTERJOB_FETCH_SECONDS:-${WAIT_SECONDS}}`;

/** EX_IOERR, for a task whose command succeeded. */
const NOT_FETCHED = 74;

// The command runs in the background, because a shell runs no trap while it waits for one in the foreground. There it
// starts with SIGINT and SIGQUIT ignored, so every stop signal is passed on as SIGTERM. A trap ends `wait`, hence the loop.
function scriptFor(paths: string[], { terminationMessagePath = "/dev/termination-log" }: Container): string {
  return `${subjectLine(paths)}
leave() {
  rm -f ${FOLDER}/ready
  [ -z "$1" ] || { printf '%s\\n' "$1" >> ${shellWord(terminationMessagePath)}; [ $code != 0 ] || code=${NOT_FETCHED}; }
  exit $code
}
rm -f ${FOLDER}/*
task= stopped=
trap 'stopped=1 woken=1; kill $task 2>/dev/null' TERM INT QUIT HUP
{ exec "$@" <&3 3<&- & } 3<&0
task=$!
[ -z "$stopped" ] || kill $task
while woken=; wait $task 2>/dev/null; code=$?; [ -n "$woken" ] && [ $code -gt 128 ]; do :; done
task= waited=0
[ -z "$stopped" ] || [ $code = 0 ] || exit $code
true > ${FOLDER}/ready || leave "Cannot wait for the files to be fetched: ${FOLDER} is not writable."
until [ -e ${FOLDER}/done ]; do
  [ -z "$stopped" ] || leave "Stopped before the files were fetched."
  if [ -e ${FOLDER}/alive ]; then rm -f ${FOLDER}/alive; waited=0; fi
  [ $waited -lt "${PATIENCE}" ] || leave "Nobody fetched the files for $waited seconds."
  sleep 1
  waited=$((waited + 1))
done
leave "$(cat ${FOLDER}/problem)"`;
}

/** Where a fetched path goes, below its node's folder. */
export function localPathOf(path: string): string {
  return posix.resolve("/", path).slice(1);
}

function checkPaths(paths: string[]): void {
  const taken = new Map<string, string>();
  for (const path of paths) {
    const local = localPathOf(path);
    const other = taken.get(local);
    if (!local || path.split("/").includes("..")) {
      throw new UserError(sanitizeLine(`--fetch cannot be "${path}". Name a file or folder, without "..".`));
    }
    if (other !== undefined) {
      throw new UserError(sanitizeLine(`--fetch "${other}" and "${path}" would be saved in one place. Leave one out.`));
    }
    taken.set(local, path);
  }
}

/** Makes the task wait, once its command has ended, until these paths, and any that it has, have been collected. */
export function addFetchStep(pod: PodSpec, added: string[]): void {
  const [container] = pod.containers;
  if (!container) throw new UserError("--fetch needs a container, and the file has none.");
  const paths = [...new Set([...fetchedPathsOf(pod), ...added])];
  checkPaths(paths);
  const { steps, inner } = splitSteps(container.command);
  container.command = [...steps.flatMap(({ name, words }) => (name === "fetch" ? [] : words)), ...inner];
  addStep(container, "fetch", scriptFor(paths, container));
  // In memory, so that it works on a node whose disk is full. Any user may write to it.
  const others = <T extends { name: string }>(list: T[] = []) => list.filter(({ name }) => name !== VOLUME);
  pod.volumes = [...others(pod.volumes), { name: VOLUME, emptyDir: { medium: "Memory" } }];
  container.volumeMounts = [...others(container.volumeMounts), { name: VOLUME, mountPath: FOLDER }];
}

/** Such a run's tasks wait for their files to be collected, which only `run` and `rerun` do. */
export function fetchesFiles({ spec }: { spec: Parameters<typeof podSpecOf>[0] }): boolean {
  return stepNamesOf(podSpecOf(spec).containers[0]).includes("fetch");
}

/** What `addFetchStep` was given, or nothing if the pod has no such step. */
export function fetchedPathsOf(pod: PodSpec): string[] {
  const [container] = pod.containers;
  if (!container || !stepNamesOf(container).includes("fetch")) return [];
  let paths: string[];
  try {
    paths = z
      .array(z.string())
      .min(1)
      .parse(JSON.parse(`[${subjectOf(container, "fetch")}]`));
  } catch {
    throw new UserError("The first line of the task's fetch step does not list its paths. Make the file again.");
  }
  checkPaths(paths);
  return paths;
}

/**
 * Starts the step's wait over, and prints its length in seconds. It exits with 0 once the task's command has ended, and
 * with 1 if that has not happened within `seconds`.
 */
export function visitCommand(seconds: number): string[] {
  const script = `echo "${PATIENCE}"; left=${seconds}
until true > ${FOLDER}/alive; [ -e ${FOLDER}/ready ]; do [ $left -gt 0 ] || exit 1; left=$((left - 1)); sleep 1; done`;
  return ["sh", "-c", script];
}

/** Ends the step's wait. With a problem, the task fails and that is its termination message. */
export function releaseCommand(problem: string): string[] {
  const script = `printf %s "$1" > ${FOLDER}/problem && true > ${FOLDER}/done`;
  return ["sh", "-c", script, "sh", ...(problem ? [problem] : [])];
}
