import * as z from "zod";

export const count = z.int32().min(0);
/** In seconds. */
export const timeout = z.int32().min(1);
export const time = z.iso.datetime();
export const dnsLabel = z
  .string()
  .max(63)
  .regex(/^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/);
