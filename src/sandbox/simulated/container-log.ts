/** What one start of a container printed. A simulated container prints everything as it ends. */
export class ContainerLog {
  text = "";
  /** By the node's clock, in epoch milliseconds. */
  printedAt = 0;
  readonly ended: Promise<void>;
  #markEnded?: () => void;

  constructor(readonly previous?: ContainerLog) {
    this.ended = new Promise((resolve) => {
      this.#markEnded = resolve;
    });
  }

  end(text: string | undefined, time: number): void {
    this.text = text ?? "";
    this.printedAt = time;
    this.#markEnded?.();
  }

  /** Applies the options of a log request, in the order in which a kubelet does. */
  read(query: URLSearchParams): Buffer {
    if (this.printedAt < Date.parse(query.get("sinceTime") ?? "")) return Buffer.alloc(0);
    const lines = this.text.match(/[^\n]*\n|[^\n]+/g) ?? [];
    const first = Math.max(0, lines.length - Number(query.get("tailLines") ?? lines.length));
    // Lines are a nanosecond apart, so that each has a time of its own.
    const millisecond = new Date(this.printedAt).toISOString().slice(0, -1);
    const stamped = (line: string, index: number) => `${millisecond}${`${first + index}`.padStart(6, "0")}Z ${line}`;
    const tail = lines.slice(first);
    const bytes = Buffer.from((query.get("timestamps") === "true" ? tail.map(stamped) : tail).join(""));
    return bytes.subarray(0, Number(query.get("limitBytes") ?? bytes.length));
  }
}
