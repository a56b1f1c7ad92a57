import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import type { ApiOptions } from "../../scaffold/create-api.js";
import type { ProjectOptions } from "../../scaffold/init.js";

const INIT = "kit init --domain example.com";
const CREATE_API = "kit create api --group webapp --version v1 --kind Guestbook";

export function addKitCommand(program: Command): void {
  // Global flags are accepted anywhere on the line, so the global --version would swallow that of `create api`.
  if (requestedCommand(program) === "kit") program.enablePositionalOptions();
  const kit = program
    .command("kit")
    .description("write an operator of your own, in TypeScript")
    .configureHelp({ showGlobalOptions: false })
    .addHelpText("after", examples(program, INIT, CREATE_API));

  kit
    .command("init")
    .description("start an operator project in the current folder")
    .requiredOption("--domain <domain>", "what the names of its API groups end in")
    .option("--name <name>", "the operator's name (default: the folder's)")
    .addHelpText("after", examples(program, INIT))
    .action(async (flags: ProjectOptions) => {
      const { initProject } = await import("../../scaffold/init.js");
      console.log((await initProject(process.cwd(), flags)).join("\n"));
      console.error(`Next, run \`npm install\`, and add a kind:\n  ${program.name()} ${CREATE_API}`);
    });

  kit
    .command("create")
    .description("add to the project in the current folder")
    .command("api")
    .description("add a kind with its controller, a test and a sample")
    .requiredOption("--group <group>", "the API group, without the project's domain")
    .requiredOption("--version <version>", "the API version, such as v1 or v1alpha1")
    .requiredOption("--kind <kind>", "the kind, such as Guestbook")
    .addOption(new Option("--namespaced [boolean]", "false for a cluster-scoped kind").choices(["true", "false"]))
    .addHelpText("after", examples(program, CREATE_API, `${CREATE_API} --namespaced=false`))
    .action(async (flags: Omit<ApiOptions, "namespaced"> & { namespaced?: string | true }) => {
      const { createApi } = await import("../../scaffold/create-api.js");
      console.log(createApi(process.cwd(), { ...flags, namespaced: flags.namespaced !== "false" }).join("\n"));
      console.error("Added the controller to src/controllers.ts. Next, run `npm test`.");
    });
}

/** The first argument that is neither one of the program's flags nor the value of one. */
function requestedCommand(program: Command): string | undefined {
  const takeValues = program.options.filter(({ required }) => required).flatMap(({ long, short }) => [long, short]);
  const args = process.argv.slice(2);
  return args.find((arg, index) => !arg.startsWith("-") && !takeValues.includes(args[index - 1] ?? ""));
}
