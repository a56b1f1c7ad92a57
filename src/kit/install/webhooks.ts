import type { CustomResourceDefinition, Deployment } from "../core/builtins.js";
import type { Extra, Operator } from "../runtime/operator.js";

/** The Service, the rights for the certificate, and the webhook configurations. None if the operator serves neither. */
export function webhookObjects(_operator: Operator, _options: { watchNamespaces?: string[] }): Extra[] {
  return [];
}

/** Lets the API server convert between the CRD's versions through the operator, if it has several. */
export function withConversion(
  _operator: Operator,
  spec: CustomResourceDefinition["spec"],
): CustomResourceDefinition["spec"] {
  return spec;
}

/** Adds what the pods need to serve webhooks, if the operator has any. */
export function withWebhookServer(_operator: Operator, spec: Deployment["spec"]): Deployment["spec"] {
  return spec;
}
