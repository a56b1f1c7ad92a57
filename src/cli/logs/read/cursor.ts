const STAMP = /^\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)(?= )/;
const LONGEST_STAMP = 40;
const ENDING_BYTES = 64;

/** The kubelet reports some errors as text in a reply with status 200. That text has no timestamp. */
export class KubeletNotice extends Error {}

/**
 * How far a log has been read. It takes the replies to requests with `timestamps=true`, and gives each byte of the log
 * once, without the timestamps. Text is Latin-1, so that a character is a byte.
 */
export class LogCursor {
  first?: string;
  last?: string;
  /** How much has been read of the lines that have the last timestamp. */
  bytes = 0;
  ending = "";
  /** A reply began after the place where the one before had stopped. */
  hasGap = false;

  /** Where the next reply should begin. It is a little early, since stdout and stderr are not stamped in order. */
  get sinceTime(): string | undefined {
    return this.last && new Date(Date.parse(this.last) - 1000).toISOString().replace(/\.\d+/, "");
  }

  /** Yields what is new in each chunk of one reply, which may be nothing. */
  async *read(reply: AsyncIterable<string>): AsyncGenerator<string> {
    let toSkip = this.bytes;
    let isFirstLine = true;
    /** That of the current line. Undefined between lines. */
    let stamp: string | undefined;
    let rest = "";
    for await (const chunk of reply) {
      const pieces = (rest + chunk).split(/(?<=\n)/);
      let fresh = "";
      rest = "";
      for (let piece of pieces) {
        const endsLine = piece.endsWith("\n");
        if (stamp === undefined) {
          stamp = STAMP.exec(piece)?.[0];
          if (!stamp && !endsLine && piece.length < LONGEST_STAMP) {
            rest = piece;
            break;
          }
          // `sinceTime` can cut into a long line, whose remainder then comes without a timestamp.
          if (!stamp && toSkip === 0) {
            yield fresh;
            throw new KubeletNotice(piece.trim().slice(0, 500));
          }
          stamp ??= "";
          piece = piece.slice(stamp.length + 1);
          if (isFirstLine && toSkip > 0 && stamp > (this.last ?? "")) [toSkip, this.hasGap] = [0, true];
          isFirstLine = false;
        }
        if (toSkip > 0) {
          const skipped = stamp === this.last ? Math.min(toSkip, piece.length) : 0;
          toSkip -= skipped;
          piece = toSkip > 0 ? "" : piece.slice(skipped);
        }
        if (piece) this.#advance(stamp, piece);
        fresh += piece;
        if (endsLine) stamp = undefined;
      }
      yield fresh;
    }
  }

  #advance(stamp: string, piece: string): void {
    if (stamp !== this.last) [this.bytes, this.ending] = [0, ""];
    this.first ??= stamp;
    this.last = stamp;
    this.bytes += piece.length;
    this.ending = (this.ending + piece).slice(-ENDING_BYTES);
  }
}
