import { Argument, type Command } from "commander";

const SCRIPTS = {
  bash: () => import("./shells/clusterjob.bash"),
  zsh: () => import("./shells/clusterjob.zsh"),
  fish: () => import("./shells/clusterjob.fish"),
};

const SETUP = `
Add the line for your shell to its file:
  ~/.bashrc                    eval "$(clusterjob completion bash)"
  ~/.zshrc, after compinit     eval "$(clusterjob completion zsh)"
  ~/.config/fish/config.fish   clusterjob completion fish | source

\`kubectl clusterjob\` needs only kubectl's own completion.`;

export function addCompletionCommand(program: Command): void {
  program
    .command("completion")
    .description("print the script that makes TAB work in your shell")
    .addArgument(new Argument("<shell>", "the shell").choices(Object.keys(SCRIPTS)))
    .addHelpText("after", SETUP)
    .action(async (shell: keyof typeof SCRIPTS) => {
      process.stdout.write((await SCRIPTS[shell]()).default);
    });

  // The scripts call this at each TAB.
  program
    .command("__complete", { hidden: true })
    .argument("<line>", "the command line up to the cursor, as typed")
    .action(async (line: string) => {
      const [{ answerTab }, { splitWords }] = await Promise.all([import("./answer.js"), import("./words.js")]);
      await answerTab(program, splitWords(line).slice(1));
    });
}
