import {
  ValidatingAdmissionPolicyBinding as Binding,
  CustomResourceDefinition,
  ValidatingAdmissionPolicy as Policy,
} from "../kit/core/builtins.js";
import type { Extra, Operator } from "../kit/runtime/definitions/operator.js";
import { crdNameOf } from "../kit/schema/crd.js";
import { allowDowngradeAnnotation } from "../kit/schema/schema-number.js";

const numberIn = (crd: string) =>
  `int('0' + ${crd}.spec.versions[0].schema.openAPIV3Schema.?title.orValue('').find('[0-9]+'))`;

const variables = {
  installed: numberIn("oldObject"),
  next: numberIn("object"),
  annotation: `object.spec.group + '${allowDowngradeAnnotation({ group: "" })}'`,
  isAllowed: "object.metadata.?annotations[?variables.annotation].orValue('') == string(variables.installed)",
};

const validation = {
  expression:
    "variables.next >= variables.installed || variables.isAllowed || has(oldObject.metadata.deletionTimestamp)",
  messageExpression:
    "'this would replace schema ' + string(variables.installed) + ' with the older schema ' + string(variables.next) + " +
    "', and stored objects would lose their newer fields. Use a newer copy, or first run: kubectl annotate --overwrite crd ' + " +
    "request.name + ' ' + variables.annotation + '=' + string(variables.installed)",
  reason: "Invalid",
};

/**
 * Makes the API server refuse an older schema for the operator's CRDs, whichever tool applies it: kubectl, Helm, or a
 * program too old to check for itself. It suits an operator that never removes a field. It has a name of its own, so
 * that such a program does not overwrite it.
 */
export function downgradePolicy(operator: Operator): [Extra<Policy>, Extra<Binding>] {
  const name = `${operator.name}-no-downgrade`;
  const crds = {
    apiGroups: [CustomResourceDefinition.group],
    apiVersions: ["*"],
    resources: [CustomResourceDefinition.plural],
    resourceNames: operator.resources.map(crdNameOf),
    operations: ["UPDATE"],
  };
  const spec = {
    failurePolicy: "Fail",
    matchConstraints: { resourceRules: [crds] },
    variables: Object.entries(variables).map(([name, expression]) => ({ name, expression })),
    validations: [validation],
  };
  return [
    { kind: Policy, name, beforeCrds: true, body: { spec } },
    { kind: Binding, name, beforeCrds: true, body: { spec: { policyName: name, validationActions: ["Deny"] } } },
  ];
}
