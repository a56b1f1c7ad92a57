import { type Command, Option } from "commander";
import { examples } from "../../kit/commands/program.js";
import { sanitizeForTerminal } from "../../kit/commands/sanitize.js";
import type { ApiOptions } from "../../scaffold/create/api.js";
import type { WebhookOptions } from "../../scaffold/create/webhook.js";
import type { Change } from "../../scaffold/files.js";
import type { ProjectOptions } from "../../scaffold/init.js";

const INIT = "kit init --domain example.com";
const CREATE_API = "kit create api --group webapp --version v1 --kind Guestbook";
const CREATE_WEBHOOK = "kit create webhook --group webapp --kind Guestbook";

export function addKitCommand(program: Command): void {
  // Global flags are accepted anywhere on the line, so the global --version would swallow that of `create api`.
  if (requestedCommand(program) === "kit") program.enablePositionalOptions();
  const kit = program
    .command("kit")
    .description("write an operator of your own, in TypeScript")
    .configureHelp({ showGlobalOptions: false })
    .addHelpText("after", examples(program, INIT, CREATE_API, CREATE_WEBHOOK));

  kit
    .command("init")
    .description("start an operator project in the current folder")
    .requiredOption("--domain <domain>", "what the names of its API groups end in")
    .option("--name <name>", "the operator's name (default: the folder's)")
    .addHelpText("after", examples(program, INIT))
    .action(async (flags: ProjectOptions) => {
      const { initProject } = await import("../../scaffold/init.js");
      report(await initProject(process.cwd(), flags));
      console.error(`Next, run \`npm install\`, and add a kind:\n  ${program.name()} ${CREATE_API}`);
    });

  const create = kit.command("create").description("add to the project in the current folder");

  create
    .command("api")
    .description("add a kind with its controller, or another version of a kind")
    .requiredOption("--group <group>", "the API group, without the project's domain")
    .requiredOption("--version <version>", "the API version, such as v1 or v1alpha1")
    .requiredOption("--kind <kind>", "the kind, such as Guestbook")
    .addOption(new Option("--namespaced [boolean]", "false for a cluster-scoped kind").choices(["true", "false"]))
    .addHelpText("after", examples(program, CREATE_API, `${CREATE_API} --namespaced=false`))
    .action(async (flags: Omit<ApiOptions, "namespaced"> & { namespaced?: string | true }) => {
      const { createApi } = await import("../../scaffold/create/api.js");
      const namespaced = flags.namespaced === undefined ? undefined : flags.namespaced !== "false";
      report(createApi(process.cwd(), { ...flags, namespaced }));
    });

  create
    .command("webhook")
    .description("add an admission webhook for a kind of yours or a built-in one")
    .requiredOption("--group <group>", "the API group, without the project's domain; core for Pod and the like")
    .requiredOption("--kind <kind>", "the kind, such as Guestbook or Pod")
    .option("--version <version>", "the version in which it sees objects (default: the stored one)")
    .option("--defaulting", "fill in fields (with neither flag, it does both)")
    .option("--programmatic-validation", "refuse bad objects")
    .option("--conversion", "not needed: `kit create api` adds conversions with each version")
    .addHelpText("after", examples(program, CREATE_WEBHOOK, "kit create webhook --group core --kind Pod --defaulting"))
    .action(async (flags: WebhookOptions) => {
      const { createWebhook } = await import("../../scaffold/create/webhook.js");
      report(createWebhook(process.cwd(), flags));
    });

  kit
    .command("build")
    .description("bundle the project into dist/main.js")
    .addHelpText("after", '\nFurther esbuild options go in package.json, under "clusterjob": { "esbuild": { … } }.')
    .addHelpText("after", examples(program, "kit build"))
    .action(async () => {
      const { buildProject } = await import("../../scaffold/build.js");
      await buildProject(process.cwd());
    });

  kit
    .command("update")
    .description("give the project this program's copy of the kit")
    .addHelpText("after", examples(program, "kit update"))
    .action(async () => {
      const { updateProject } = await import("../../scaffold/update.js");
      report(await updateProject(process.cwd()));
    });
}

/** Standard output gets only the paths of new files. */
function report({ created = {}, edited = {}, notes = [] }: Change): void {
  for (const path of Object.keys(created)) console.log(path);
  if (Object.keys(edited).length > 0) console.error(`Changed ${Object.keys(edited).join(" and ")}.`);
  for (const note of notes) console.error(sanitizeForTerminal(note));
}

/** The first argument that is neither one of the program's flags nor the value of one. */
function requestedCommand(program: Command): string | undefined {
  const takeValues = program.options.filter(({ required }) => required).flatMap(({ long, short }) => [long, short]);
  const args = process.argv.slice(2);
  return args.find((arg, index) => !arg.startsWith("-") && !takeValues.includes(args[index - 1] ?? ""));
}
