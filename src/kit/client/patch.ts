// The types that find a mistake in a merge patch. The API server would drop a misspelt field, and report success.

/** A merge patch for a `T`: any of its fields, at any depth, with null to remove one. */
export type Patch<T> = T extends readonly (infer Item)[]
  ? readonly Patch<Item>[]
  : T extends object
    ? { [K in keyof T]?: Patch<T[K]> | null }
    : T;

/**
 * The patch `P`, with a complaint in place of each field that is known to be wrong for a `T`. It lets pass whatever the
 * compiler cannot judge, such as an `unknown` or any string for an enum, and also JSON patches and `$` directives.
 *
 * @inline
 */
export type CheckedPatch<P, T> = unknown extends P
  ? unknown
  : { [K in keyof P]: P[K] } & NoInfer<
      P extends readonly unknown[]
        ? unknown
        : Exclude<keyof T, "apiVersion" | "kind" | "metadata"> extends never
          ? Checked<P, T & Record<string, unknown>>
          : Checked<P, T>
    >;

type Checked<P, T> = unknown extends T
  ? unknown
  : unknown extends P
    ? unknown
    : P extends null | undefined | { toJSON(): unknown }
      ? P
      : P extends readonly (infer Item)[]
        ? readonly Checked<Item, Extract<T, readonly unknown[]>[number]>[]
        : P extends object
          ? { [K in keyof P]: CheckedField<P[K], K, NonNullable<T>> }
          : T extends P
            ? P
            : T;

type CheckedField<Value, Key, T> = string extends Key
  ? unknown
  : Key extends `$${string}`
    ? unknown
    : Key extends KeyOfAnyCase<T>
      ? Checked<Value, FieldOfAnyCase<T, Key>>
      : { "no such field": Key };

type KeyOfAnyCase<T> = T extends unknown ? keyof T : never;
type FieldOfAnyCase<T, Key> = T extends unknown ? (Key extends keyof T ? T[Key] : never) : never;
