/** What RBAC can allow. For a verb of your own, give the list the type `string[]`. */
export type Verb =
  | ("get" | "list" | "watch" | "create" | "update" | "patch" | "delete" | "deletecollection" | "*")
  | ("approve" | "attest" | "bind" | "escalate" | "impersonate" | "proxy" | "sign" | "use");

/** Makes a misspelt verb a compile error. Verbs that are only known to be strings pass. @inline */
export type NoUnknownVerbs<Verbs extends string> = string extends Verbs
  ? unknown
  : [Verbs] extends [Verb]
    ? unknown
    : { unknownVerbs: Exclude<Verbs, Verb> };
