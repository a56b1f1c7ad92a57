import { ClusterJob } from "../../../api/cluster-job.js";
import { ClusterJobRecord } from "../../../api/cluster-job-record.js";
import { RUN_LABEL } from "../../../api/names.js";
import { type Client, hasCode, ownerReferenceTo } from "../../../kit/index.js";
import { amend, type Entry, keyOfEntry, OUTPUT_BUDGET, type PageContent } from "../../records/entry.js";
import { recordName, runLabelValue } from "../../task/child-identity.js";
import { decodePage, encodePage, listPages } from "./pages.js";

/** An entry, and the texts that its logs name. */
export interface NewEntry {
  entry: Entry;
  texts: ReadonlyMap<string, string>;
}

// etcd stores a page whole on every write, so a later write adds only to a small one.
const SMALL_PAGE_BYTES = 32_000;
// A full page and one more node's output stay below etcd's limit, even if they do not compress at all.
const FULL_PAGE_BYTES = 500_000;

interface Page {
  number: number;
  content: PageContent;
  bytes: number;
  /** Absent until the page exists. */
  resourceVersion?: string;
}

const emptyPage = (number: number): Page => ({ number, content: { entries: [], outputs: {} }, bytes: 0 });

const fingerprintOf = ({ state, reason, exitCode }: Entry): string => `${state} ${reason} ${exitCode}`;

/** Writes the pages of one run. It remembers only an index of them, and reads them again after any error. */
export class RecordBook {
  #last = emptyPage(0);
  readonly #results = new Map<string, string>();
  readonly #outputs = new Map<string, { page: number; bytes: number; ofFailure: boolean }>();
  readonly #bytes = { all: 0, ofFailures: 0 };
  /** A new book assumes that there are no pages. If there are, its first write is refused. */
  #isStale = false;

  constructor(private readonly client: Client) {}

  /** How many more bytes of output fit. A failure's output may push out that of successes. */
  room(ofFailure: boolean): number {
    return OUTPUT_BUDGET - (ofFailure ? this.#bytes.ofFailures : this.#bytes.all);
  }

  /** Adding an entry again changes nothing, unless its result differs. */
  async add(run: ClusterJob, entries: readonly NewEntry[], isRepeat = false): Promise<void> {
    try {
      if (this.#isStale) await this.#load(run);
      await this.#write(run, entries);
    } catch (error) {
      this.#isStale = true;
      if (isRepeat || !hasCode(error, 404, 409)) throw error;
      await this.add(run, entries, true);
    }
  }

  async #load(run: ClusterJob): Promise<void> {
    const pages = await listPages(this.client, run);
    this.#results.clear();
    this.#outputs.clear();
    Object.assign(this.#bytes, { all: 0, ofFailures: 0 });
    this.#last = emptyPage(0);
    const entries: Entry[] = [];
    for (const page of pages) {
      const content = decodePage(page);
      const { resourceVersion } = page.metadata;
      this.#last = { number: page.spec.page, content, bytes: JSON.stringify(content).length, resourceVersion };
      for (const [hash, text] of Object.entries(content.outputs)) this.#noteOutput(hash, text);
      entries.push(...content.entries);
    }
    for (const entry of entries) this.#noteEntry(entry);
    this.#isStale = false;
  }

  #noteOutput(hash: string, text: string): void {
    const bytes = Buffer.byteLength(text);
    this.#outputs.set(hash, { page: this.#last.number, bytes, ofFailure: false });
    this.#bytes.all += bytes;
  }

  #noteEntry(entry: Entry): void {
    this.#results.set(keyOfEntry(entry), fingerprintOf(entry));
    for (const { hash } of (entry.state !== "Succeeded" && entry.logs) || []) {
      const output = this.#outputs.get(hash);
      if (!output || output.ofFailure) continue;
      output.ofFailure = true;
      this.#bytes.ofFailures += output.bytes;
    }
  }

  async #write(run: ClusterJob, entries: readonly NewEntry[]): Promise<void> {
    const fresh = entries.filter(({ entry }) => this.#results.get(keyOfEntry(entry)) !== fingerprintOf(entry));
    const rank = ({ entry }: NewEntry): number => Number(entry.state === "Succeeded");
    for (const [index, next] of fresh.sort((a, b) => rank(a) - rank(b)).entries()) {
      if (this.#last.bytes > (index === 0 ? SMALL_PAGE_BYTES : FULL_PAGE_BYTES)) {
        if (index > 0) await this.#storeLast(run);
        this.#last = emptyPage(this.#last.number + 1);
      }
      this.#append(next);
    }
    if (fresh.length > 0) await this.#storeLast(run);
  }

  #append({ entry, texts }: NewEntry): void {
    const page = this.#last;
    const { entries, outputs } = page.content;
    let room = this.room(entry.state !== "Succeeded");
    for (const [hash, text] of texts) {
      const bytes = Buffer.byteLength(text);
      if (this.#outputs.has(hash) || bytes > room) continue;
      room -= bytes;
      outputs[hash] = text;
      page.bytes += bytes;
      this.#noteOutput(hash, text);
    }
    const key = keyOfEntry(entry);
    const index = this.#results.has(key) ? entries.findIndex((each) => keyOfEntry(each) === key) : -1;
    if (index < 0) entries.push(entry);
    else entries[index] = amend(entries[index], entry);
    page.bytes += Buffer.byteLength(JSON.stringify(entry));
    this.#noteEntry(entry);
  }

  /** First drops the latest outputs of successes, for as long as failures have taken the run past its budget. */
  async #storeLast(run: ClusterJob): Promise<void> {
    const dropped = new Map<number, string[]>();
    for (const [hash, { page, bytes, ofFailure }] of this.#bytes.all > OUTPUT_BUDGET
      ? [...this.#outputs].reverse()
      : []) {
      if (this.#bytes.all <= OUTPUT_BUDGET) break;
      if (ofFailure) continue;
      this.#outputs.delete(hash);
      this.#bytes.all -= bytes;
      dropped.set(page, [...(dropped.get(page) ?? []), hash]);
    }
    for (const [number, hashes] of dropped) {
      const page = number === this.#last.number ? this.#last : await this.#fetch(run, number);
      for (const hash of hashes) delete page.content.outputs[hash];
      if (page !== this.#last) await this.#store(run, page);
    }
    await this.#store(run, this.#last);
  }

  async #fetch({ metadata }: ClusterJob, number: number): Promise<Page> {
    const page = await this.client.get(ClusterJobRecord, {
      namespace: metadata.namespace,
      name: recordName(metadata, number),
    });
    return { number, content: decodePage(page), bytes: 0, resourceVersion: page.metadata.resourceVersion };
  }

  async #store(run: ClusterJob, page: Page): Promise<void> {
    const { number, content, resourceVersion } = page;
    const metadata = {
      name: recordName(run.metadata, number),
      namespace: run.metadata.namespace,
      labels: { [RUN_LABEL]: runLabelValue(run.metadata.name) },
      ownerReferences: [ownerReferenceTo(ClusterJob, run)],
      resourceVersion,
    };
    const object = { metadata, spec: { page: number, data: encodePage(content) } };
    const stored = await (resourceVersion
      ? this.client.replace(ClusterJobRecord, object)
      : this.client.create(ClusterJobRecord, object));
    page.resourceVersion = stored.metadata.resourceVersion;
  }
}
