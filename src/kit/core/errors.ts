/**
 * An error that the user can fix. Its message gives the cause and the next step, and is printed without a stack.
 *
 * @example
 * throw new UserError("The token is missing. Set API_TOKEN.");
 */
export class UserError extends Error {
  override name = "UserError";
}

/**
 * Throw it from a reconcile when trying again cannot help. The object gets an Event as for any error, but no retry: it
 * is next reconciled when it, a child or something that it watches changes, or when the operator restarts.
 *
 * @example
 * throw new TerminalError("spec.schedule is not a cron expression.");
 */
export class TerminalError extends Error {
  override name = "TerminalError";
}

export interface StatusDetails {
  name?: string;
  group?: string;
  kind?: string;
  causes?: { reason?: string; message?: string; field?: string }[];
}

/**
 * An error response from the API server, with the server's own message.
 *
 * @example
 * declare const error: unknown;
 * if (error instanceof ApiError) console.log(error.code, error.reason);
 */
export class ApiError extends Error {
  override name = "ApiError";
  readonly code: number;
  readonly reason: string;
  readonly details?: StatusDetails;

  constructor(status: { code: number; message: string; reason?: string; details?: StatusDetails }) {
    super(status.message);
    this.code = status.code;
    this.reason = status.reason ?? "";
    this.details = status.details;
  }
}

/** No answer came: the request may or may not have been carried out. */
export class ConnectionError extends Error {
  override name = "ConnectionError";
}

/**
 * Whether the API server answered with one of these HTTP codes.
 *
 * @example
 * declare const error: unknown;
 * const isRefused = hasCode(error, 400, 422);
 */
export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

/**
 * Whether the API server answered 404: the object, its namespace or its kind does not exist.
 *
 * @example
 * declare const error: unknown;
 * if (!isNotFound(error)) throw error;
 */
export function isNotFound(error: unknown): boolean {
  return hasCode(error, 404);
}

/**
 * Whether the API server answered 403: a right is missing, or a quota or an admission check refused.
 *
 * @example
 * declare const error: unknown;
 * if (isForbidden(error)) throw new TerminalError("The request is not allowed.", { cause: error });
 */
export function isForbidden(error: unknown): boolean {
  return hasCode(error, 403);
}

/**
 * Whether a create failed because the name is taken.
 *
 * @example
 * declare const error: unknown;
 * if (!isAlreadyExists(error)) throw error;
 */
export function isAlreadyExists(error: unknown): boolean {
  return error instanceof ApiError && error.reason === "AlreadyExists";
}

/** Whether the API server is busy or unhealthy, so that the same request may succeed later. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 429, 500, 502, 503, 504);
}

export function isConflict(error: unknown): boolean {
  return hasCode(error, 409) && !isAlreadyExists(error);
}

/**
 * Whether a write that failed with this error may still have been applied.
 *
 * @example
 * declare const error: unknown;
 * if (isOutcomeUnknown(error)) console.log("Read the object before creating it again.");
 */
export function isOutcomeUnknown(error: unknown): boolean {
  return error instanceof ConnectionError || (error instanceof ApiError && error.code >= 500);
}

/**
 * The message of anything that was thrown, without its stack or its cause.
 *
 * @example
 * declare const error: unknown;
 * console.log(messageOf(error));
 */
export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}

/** The message, followed by those of its causes that it does not already quote. */
export function messageWithCauses(error: unknown): string {
  let message = messageOf(error);
  const seen = new Set<unknown>();
  for (let link = error; link instanceof Error && link.cause != null && !seen.has(link); link = link.cause) {
    seen.add(link);
    const cause = link.cause;
    // A cause that is some other object has no text worth showing, and may hold a request with its credentials.
    if (typeof cause === "object" && !(cause instanceof Error)) break;
    if (!message.includes(messageOf(cause))) message = `${message.replace(/\.$/, "")}: ${messageOf(cause)}`;
  }
  return message;
}
