// Compiled by src/kit/types.test.ts. Each @ts-expect-error fails it if the line below compiles.
import { ConfigMap, defineController, defineWebhook, Secret as kind, Pod } from "clusterjob/kit";

const base = { for: ConfigMap, async reconcile() {} };
declare const verbs: string[];
declare const verb: string;

defineController({
  ...base,
  permissions: [
    { kind, verbs: ["get", "use"] },
    { kind: Pod, verbs: ["*"] },
  ],
});
// @ts-expect-error: no such verb
defineController({ ...base, permissions: [{ kind, verbs: ["get", "lsit"] }] });
// @ts-expect-error: no such verb, in a later entry
defineController({
  ...base,
  permissions: [
    { kind, verbs: ["get"] },
    { kind: Pod, verbs: ["read"] },
  ],
});
// @ts-expect-error: no such verb
defineWebhook(Pod, { permissions: [{ kind, verbs: ["lsit"] }] });

// Projects have been written with each of these.
defineController({ ...base, permissions: [{ kind, verbs }] });
defineController({ ...base, permissions: [{ kind, verbs: ["get", verb, ...verbs] }] });
defineController({ ...base, permissions: [{ kind, verbs: [] }] });
const permissions = [{ kind, verbs: ["get"] }];
defineController({ ...base, permissions });
