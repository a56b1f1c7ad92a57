/** An error that the user can fix. Its message gives the cause and the next step, and is printed without a stack. */
export class UserError extends Error {
  override name = "UserError";
}

export interface StatusDetails {
  name?: string;
  group?: string;
  kind?: string;
  causes?: { reason?: string; message?: string; field?: string }[];
}

/** An error response from the API server, with the server's own message. */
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

export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

export function isNotFound(error: unknown): boolean {
  return hasCode(error, 404);
}

export function isForbidden(error: unknown): boolean {
  return hasCode(error, 403);
}

export function isAlreadyExists(error: unknown): boolean {
  return error instanceof ApiError && error.reason === "AlreadyExists";
}

export function isConflict(error: unknown): boolean {
  return hasCode(error, 409) && !isAlreadyExists(error);
}

/** Whether a write that failed with this error may still have been applied. */
export function isOutcomeUnknown(error: unknown): boolean {
  return error instanceof ConnectionError || (error instanceof ApiError && error.code >= 500);
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && !error.message) return error.errors.map(messageOf).join("; ");
  return error instanceof Error ? error.message : String(error);
}
