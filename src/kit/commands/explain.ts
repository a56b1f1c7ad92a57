import { ApiError, ConnectionError, messageOf, UserError } from "../core/errors.js";

/** Any error as its cause and, on a second line, the next step. */
export function explain(error: unknown, programName: string): string {
  if (error instanceof UserError) return error.message;
  const cause = messageOf(error)
    .trim()
    .replace(/\s*\n\s*/g, " ");
  const nextStep = nextStepAfter(error, programName);
  return nextStep ? `${cause}\n${nextStep}` : cause;
}

function nextStepAfter(error: unknown, programName: string): string | undefined {
  if (error instanceof ConnectionError) {
    return "Check that the cluster is running, or choose another with --kubeconfig or --context.";
  }
  if (!(error instanceof ApiError)) return undefined;
  if (error.code === 401) return "The cluster refused the credentials. Log in again, or choose another --context.";
  if (error.code === 403) {
    return `Use a --context with these rights. \`${programName} install\`, run by an administrator, grants the controller's.`;
  }
  if (error.code === 404) return `If the CRDs are not installed, run \`${programName} install --crds-only\`.`;
  if (error.code === 429 || error.code >= 500) return "The API server is busy or unhealthy. Try again.";
  return undefined;
}
