/**
 * A cached object, which every reader shares: assigning to a field of it does not compile. Its arrays keep their usual
 * type, so that they can be passed on, but do not change them either. `structuredClone` gives a copy that may be changed.
 */
export type ReadOnly<T> = T extends readonly unknown[]
  ? { [Index in keyof T]: ReadOnly<T[Index]> }
  : T extends object
    ? { readonly [Key in keyof T]: ReadOnly<T[Key]> }
    : T;

type Writable<T> = T extends (...parameters: never) => unknown
  ? T
  : T extends object
    ? { -readonly [Key in keyof T]: Writable<T[Key]> }
    : T;

declare global {
  /** The usual declaration would make the copy of a read-only object read-only too. Other values still get that one. */
  function structuredClone<T>(value: T & (Writable<T> extends T ? unknown : never)): 0 extends 1 & T ? T : Writable<T>;
}
