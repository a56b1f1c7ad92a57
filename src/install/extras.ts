import type { Operator } from "../kit/index.js";
import { serviceAccountOf } from "../kit/install/objects.js";
import type { Extra } from "../kit/runtime/definitions/operator.js";
import { controllerRoles } from "./controller-roles.js";
import { downgradePolicy } from "./downgrade-policy.js";
import { healthPolicy } from "./health-policy.js";
import { maintenancePolicy } from "./maintenance-policy.js";
import { rightsPolicies } from "./rights-policy.js";
import { setupPolicy } from "./setup-policy.js";
import { userRoles } from "./user-roles.js";

/** What ClusterJob installs besides the objects that every operator has. */
export function extras(operator: Operator): Extra[] {
  return [
    ...downgradePolicy(operator),
    ...rightsPolicies(maintenancePolicy, setupPolicy, healthPolicy),
    ...userRoles(operator.resources),
    ...controllerRoles(serviceAccountOf(operator)),
  ];
}
