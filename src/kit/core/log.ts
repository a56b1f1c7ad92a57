import { destination, type Logger, pino, stdTimeFunctions } from "pino";

export type { Logger };

/** Writes JSON lines to stderr, unbuffered, so that the last line before a crash is kept. */
export function createLogger(level: string): Logger {
  return pino(
    { level, base: undefined, timestamp: stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    destination({ fd: 2, sync: true }),
  );
}
