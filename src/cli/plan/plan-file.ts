import type { Command } from "commander";
import { ClusterCronJob } from "../../api/cluster-cron-job.js";
import { ClusterJob } from "../../api/cluster-job.js";
import { NodeSetup, type NodeSetupSpec } from "../../api/node-setup.js";
import { type InputOf, type ObjectMeta, UserError } from "../../kit/index.js";
import { faultInAffinity } from "../../nodes/selection.js";
import { checkSpec } from "../input/check-spec.js";
import { parseWithSchemaOf, validateAs } from "../input/file/manifest-file.js";
import { type FileContent, namingFile, readObject } from "../input/file/read-object.js";
import { addRunFlags, type RunFlags } from "../input/run-flags.js";

export interface SetupFile {
  metadata: ObjectMeta & { name: string };
  /** With its defaults. */
  spec: NodeSetupSpec;
  /** If not, `kubectl apply` leaves a paused NodeSetup paused. */
  setsSuspend: boolean;
}

/** Reads the file of -f, if there is one. It gives a NodeSetup, or else the content for `inputFrom`. */
export async function readPlanFile(
  program: Command,
  command: Command,
): Promise<{ setup?: SetupFile; content?: FileContent }> {
  const [path, ...others] = command.opts<RunFlags>().filename ?? [];
  if (path === undefined || others.length > 0) return {};
  return namingFile(path, async () => {
    const content = await readObject(path);
    if (content.object.kind === ClusterCronJob.kind) {
      return { content: { ...content, object: await runOfCronJob(program, content.object) } };
    }
    if (content.object.kind !== NodeSetup.kind) return { content };
    refuseOverrides(command);
    const draft = await parseWithSchemaOf(NodeSetup, program, (spec) =>
      validateAs<InputOf<typeof NodeSetup>>(content.object, NodeSetup, spec, []),
    );
    return { setup: checkSetup(draft, program.opts<{ namespace?: string }>().namespace) };
  });
}

/** The run that a tick would start now. */
async function runOfCronJob(program: Command, object: FileContent["object"]): Promise<FileContent["object"]> {
  const { metadata, spec } = await parseWithSchemaOf(ClusterCronJob, program, (shape) =>
    validateAs<InputOf<typeof ClusterCronJob>>(object, ClusterCronJob, shape, []),
  );
  return { apiVersion: object.apiVersion, kind: ClusterJob.kind, metadata, spec: spec.clusterJobTemplate.spec };
}

function refuseOverrides(command: Command): void {
  const given = addRunFlags(command.createCommand()).options.find(
    (option) => option.long !== "--filename" && command.getOptionValue(option.attributeName()) !== undefined,
  );
  const override = given?.long ?? (command.args.length > 0 && "a name or a command");
  if (override) throw new UserError(`a NodeSetup is applied as it is, so ${override} cannot change it. Edit the file.`);
}

function checkSetup({ metadata = {}, spec }: InputOf<typeof NodeSetup>, namespaceFlag?: string): SetupFile {
  const { name, namespace = namespaceFlag } = metadata;
  if (!name) throw new UserError("metadata.name is missing. Add it: nodes keep their records under that name.");
  if (namespaceFlag && namespace !== namespaceFlag) {
    throw new UserError(`its namespace is "${namespace}", but -n is "${namespaceFlag}". Remove one of them.`);
  }
  const parsed = NodeSetup.definition.spec.safeParse(spec);
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    throw new UserError(`spec.${issue?.path.join(".")}: ${issue?.message}. Correct it.`);
  }
  const withDefaults = parsed.data as NodeSetupSpec;
  const settings = withDefaults.clusterJobTemplate.spec;
  try {
    checkSpec(settings);
    const fault = faultInAffinity(settings);
    if (fault) throw new UserError(fault);
  } catch (error) {
    throw error instanceof UserError ? new UserError(`in spec.clusterJobTemplate: ${error.message}`) : error;
  }
  return { metadata: { ...metadata, name, namespace }, spec: withDefaults, setsSuspend: spec.suspend !== undefined };
}
