// The list of files can be longer than one argument may be. So the program that copies them travels in the payload,
// beside their contents, and the step only starts it.
import { UserError } from "../../kit/index.js";
import type { Copy } from "./copy-sources.js";
import { ENTER_HOST, splitHostPrefix } from "./host.js";
import { PAYLOAD_FOLDER, type Payload } from "./payload.js";
import { shellWord } from "./shell-word.js";
import { addStep, type Container, stepNamesOf, subjectLine } from "./steps.js";

// Every path is absolute, so none can be taken for an option. A file that is replaced keeps its owner, where we may
// give it one, and a folder that exists keeps its mode.
const FUNCTIONS = `umask 022
payload=\${0%/*} temporary= outcome=unchanged
fail() {
  [ -z "$temporary" ] || rm -f "$temporary"
  printf 'copy: failed %s%s\\n' "$path" "$1" >&2
  exit 1
}
folder() {
  path=$2
  [ -d "$path" ] && return
  mkdir -p -m "$1" "$path" || fail
  outcome=changed
}
file() {
  path=$2
  [ ! -d "$path" ] || fail ": it is a folder. To copy into it, end DEST with /"
  owner=
  if [ -e "$path" ]; then
    [ -f "$path" ] || fail ": it is not a regular file"
    [ "$(stat -L -c %a "$path")" = "$1" ] && cmp -s "$payload/$3" "$path" && return
    owner=$(stat -L -c %u:%g "$path")
  fi
  mkdir -p "\${path%/*}/" && temporary=$(mktemp "\${path%/*}/.clusterjob-XXXXXX") || fail
  cat "$payload/$3" >"$temporary" || fail
  [ -z "$owner" ] || chown "$owner" "$temporary" || [ "$(id -u)" != 0 ] || fail
  chmod "$1" "$temporary" && mv -f "$temporary" "$path" || fail
  temporary= outcome=changed
}
report() {
  printf 'copy: %s %s\\n' "$outcome" "$1"
  outcome=unchanged
}`;

const FAILURE = "A file could not be copied, so the command did not run. The log says which.";

function stepFor(copies: Copy[], onHost: boolean): string {
  // After nsenter, the volume can be reached only through a descriptor that was opened before.
  const copy = onHost ? `${ENTER_HOST.join(" ")} sh /dev/fd/7/copy 7<${PAYLOAD_FOLDER}` : `sh ${PAYLOAD_FOLDER}/copy`;
  // Without the trap, a container's first process would ignore a cancel, and go on to start the task.
  return `${subjectLine(copies.map(({ path }) => path))}
trap 'exit 143' TERM
${copy} || { echo '${FAILURE}' >/dev/termination-log; exit 1; }
exec "$@"`;
}

/** Call it once the container's command is on the host, if it is to run there. */
export function addCopyStep(container: Container, payload: Payload, copies: Copy[]): void {
  if (stepNamesOf(container).includes("copy")) {
    throw new UserError("The file copies files already. Make it again, with every --copy in one command.");
  }
  const lines = [FUNCTIONS];
  for (const copy of copies) {
    for (const { path, mode, content } of copy.entries) {
      const key = `file-${lines.length}`;
      if (content) payload.set(key, content);
      // A folder's owner must be able to fill it.
      const call = content ? ["file", mode.toString(8), path, key] : ["folder", (mode | 0o700).toString(8), path];
      lines.push(call.map(shellWord).join(" "));
    }
    lines.push(`report ${shellWord(/\p{Cc}/u.test(copy.path) ? JSON.stringify(copy.path) : copy.path)}`);
  }
  payload.set("copy", Buffer.from(`${lines.join("\n")}\n`));
  addStep(container, "copy", stepFor(copies, splitHostPrefix(container.command).prefix.length > 0));
}
