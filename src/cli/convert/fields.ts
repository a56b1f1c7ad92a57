import { UserError } from "../../kit/index.js";
import { conform, type Shape } from "../input/file/conform.js";
import { amountOf } from "../input/flag-values.js";

/**
 * One map of a source manifest. It remembers which fields were read, so that `unread` can list all the others, also
 * those that a later version of the source format adds. Every read checks the type, and gives a copy.
 */
export class Fields {
  readonly #values: Record<string, unknown>;
  readonly #read = new Map<string, Fields[]>();

  constructor(
    values: unknown,
    readonly path = "",
  ) {
    this.#values = conform(values, { type: "object" }, path) as Record<string, unknown>;
  }

  pathOf(key: string): string {
    return this.path ? `${this.path}.${key}` : key;
  }

  has(key: string): boolean {
    return Object.hasOwn(this.#values, key) && this.#values[key] !== null;
  }

  missing(key: string): never {
    throw new UserError(`${this.pathOf(key)} is missing. Add it.`);
  }

  /** Counts the field as read, whatever it holds. Returns whether it is set. */
  skip(key: string): boolean {
    this.#read.set(key, []);
    return this.has(key);
  }

  get<T>(key: string, shape: Shape): T | undefined {
    return this.skip(key) ? (conform(this.#values[key], shape, this.pathOf(key)) as T) : undefined;
  }

  text(key: string): string | undefined {
    return this.get(key, { type: "string" });
  }

  texts(key: string): string[] | undefined {
    return this.get(key, { type: "array", items: { type: "string" } });
  }

  integer(key: string): number | undefined {
    return this.get(key, { type: "integer" });
  }

  boolean(key: string): boolean | undefined {
    return this.get(key, { type: "boolean" });
  }

  /** A number of nodes, or a percentage. "0%" is given as 0. */
  amount(key: string): number | string | undefined {
    const value = this.get<number | string>(key, {});
    if (value === undefined) return undefined;
    return value === "0%" ? 0 : amountOf(this.pathOf(key), String(value), 0);
  }

  /** An absent map is an empty one. */
  map(key: string): Fields {
    const fields = new Fields(this.has(key) ? this.#values[key] : {}, this.pathOf(key));
    this.#read.set(key, [fields]);
    return fields;
  }

  maps(key: string): Fields[] {
    const items = this.get<unknown[]>(key, { type: "array", items: { type: "object" } }) ?? [];
    const list = items.map((item, index) => new Fields(item, `${this.pathOf(key)}[${index}]`));
    this.#read.set(key, list);
    return list;
  }

  /** The paths of the fields that are set and were never read. */
  unread(): string[] {
    return Object.keys(this.#values)
      .filter((key) => this.has(key))
      .flatMap((key) => this.#read.get(key)?.flatMap((fields) => fields.unread()) ?? this.pathOf(key));
  }
}
