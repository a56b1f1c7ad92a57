import { setFlagsFromString } from "node:v8";

/**
 * V8 lets garbage grow to several times the live data when the machine has memory to spare, and a controller makes
 * garbage with every watch event. Call this once the code is loaded: the young generation then keeps a size that
 * is neither wasteful nor collected too often.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=50");
}
