import { setFlagsFromString } from "node:v8";

/**
 * Makes V8 collect garbage sooner. With memory to spare, it lets the heap grow to several times the live data, and a
 * controller makes garbage with every watch event. Call this after the code has loaded: it freezes the size of the
 * young generation, which by then is large enough not to be collected too often.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=50");
}
