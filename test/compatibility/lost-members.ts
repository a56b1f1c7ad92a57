// Compiled by declarations.test.ts. Assignability cannot do this job: it overlooks the removal of an optional member,
// and it refuses any two classes that have private members.

/** The path of each member, parameter or union case that `Old` has and `New` lacks, or `never` if there is none. */
export type Lost<Old, New, Path extends string, Depth extends unknown[] = []> = Depth["length"] extends MaxDepth
  ? never
  : Identical<Old, New> extends true
    ? never
    : LostFromCase<Old, New, Path, [...Depth, unknown]>;

type MaxDepth = 6;

type Identical<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

type Callable = (...parameters: never) => unknown;
type Constructor = abstract new (...parameters: never) => unknown;

/** Applies to each case of a union in turn. It ignores `undefined`, so a member may become optional. */
type LostFromCase<Old, New, Path extends string, Depth extends unknown[]> = unknown extends New
  ? never
  : Old extends undefined
    ? never
    : Old extends (...parameters: infer Parameters) => infer Result
      ? LostFromCall<Parameters, Result, Extract<New, Callable>, Path, Depth>
      : Old extends abstract new (
            ...parameters: infer Parameters
          ) => infer Result
        ? LostFromCall<Parameters, Result, Extract<New, Constructor>, Path, Depth>
        : Old extends { _zod: { output: infer Output } }
          ? Lost<Output, Member<Member<New, "_zod">, "output">, Path, Depth>
          : Old extends PromiseLike<infer Value>
            ? Lost<Value, Awaited<New>, Path, Depth>
            : Old extends readonly (infer Item)[]
              ? Lost<Item, Member<Extract<New, readonly unknown[]>, number>, `${Path}[]`, Depth>
              : Old extends object
                ? LostMembers<Old, New, keyof Old & string, Path, Depth>
                : Old extends New
                  ? never
                  : Path;

type LostFromCall<Parameters, Result, New, Path extends string, Depth extends unknown[]> = [New] extends [never]
  ? Path
  : New extends
        | ((...parameters: infer Now) => infer NewResult)
        | (abstract new (
            ...parameters: infer Now
          ) => infer NewResult)
    ?
        | LostMembers<Parameters, Now, keyof Parameters & `${number}`, `${Path}(parameters)`, Depth>
        | Lost<Result, NewResult, `${Path}()`, Depth>
    : Path;

type LostMembers<Old, New, Key extends keyof Old & string, Path extends string, Depth extends unknown[]> =
  Key extends KeyOfAnyCase<New> ? Lost<Old[Key], Member<New, Key>, `${Path}.${Key}`, Depth> : `${Path}.${Key}`;

type KeyOfAnyCase<T> = T extends unknown ? keyof T : never;
type Member<T, Key> = T extends unknown ? (Key extends keyof T ? T[Key] : never) : never;
