import type { Command } from "commander";
import { examples } from "../../kit/commands/program.js";
import { addFollowFlags } from "../input/follow-flags.js";
import { addRunFlags } from "../input/run-flags.js";

export function addRunCommand(program: Command): void {
  const command = program
    .command("run")
    .description("run a task on every node, follow it, and print the output and results");
  addFollowFlags(addRunFlags(command))
    .addHelpText(
      "after",
      examples(
        program,
        "run --host --diff --shell 'uname -r; containerd --version'",
        "run --host --script enroll.sh --secret-env TOKEN -- --region eu",
        "run --host --canary 1 --copy app.conf:/etc/app/ -- app --reload",
        "run --host --fetch /var/log/syslog --output-dir logs",
        "run -f task.yaml --standalone",
      ),
    )
    .action(async () => {
      const { runTask } = await import("./run-task.js");
      await runTask(program, command);
    });
}
