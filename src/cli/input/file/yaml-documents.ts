import {
  Composer,
  isAlias,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type ParsedNode,
  Parser,
  Scalar,
  type YAMLMap,
} from "yaml";
import { isObject } from "../../../kit/core/json.js";
import { UserError } from "../../../kit/index.js";
import { HIDDEN_CHARACTER, hiddenCharacterAdvice, plainScalarOf } from "./yaml-scalars.js";

// These limits bound memory use. A manifest that fits in etcd stays far below them.
const MAX_TOKENS = 150_000;
const MAX_DEPTH = 100;
const MAX_EXPANDED_SIZE = 8 * 2 ** 20;
const SIZE_OF_A_VALUE = 32;

/** Parses YAML or JSON as kubectl does, and skips empty documents. Aliases of one anchor share the same object. */
export function documentsOf(text: string): unknown[] {
  const lines = new LineCounter();
  const fault = (offset: number, cause: string) => new UserError(`line ${lines.linePos(offset).line}: ${cause}`);
  const composer = new Composer({ schema: "failsafe", resolveKnownTags: false, uniqueKeys: false });
  const reader = new ValueReader(fault);
  const documents: unknown[] = [];
  for (const { contents, errors } of composer.compose(tokensOf(text, lines))) {
    if (errors[0]) {
      const { pos, message } = errors[0];
      const suspect = hiddenCharacterNear(text, pos[0]);
      const advice = suspect
        ? `Line ${lines.linePos(suspect.index).line} ${hiddenCharacterAdvice(suspect[0])}`
        : "Correct the YAML or JSON.";
      throw fault(pos[0], `${message.slice(0, 200)}. ${advice}`);
    }
    const value = reader.read(contents);
    if (value !== null) documents.push(value);
  }
  return documents;
}

// Where YAML needs a space or a line's end: in the indentation, or after punctuation.
const HIDDEN_IN_SYNTAX = new RegExp(`(?<=^|[-:,"'|>[\\]{}]) *${HIDDEN_CHARACTER.source}`, "gmu");

/** The parser notices such a character only by its effects, which may be lines away. */
function hiddenCharacterNear(text: string, offset: number): RegExpExecArray | undefined {
  let nearest: RegExpExecArray | undefined;
  for (const match of text.matchAll(HIDDEN_IN_SYNTAX)) {
    if (nearest && Math.abs(match.index - offset) > Math.abs(nearest.index - offset)) break;
    nearest = match;
  }
  return nearest;
}

function* tokensOf(text: string, lines: LineCounter) {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let count = 0;
  for (const lexeme of new Lexer().lex(text)) {
    if (++count > MAX_TOKENS)
      throw new UserError("it has too many values for one manifest. Check that it is the right file.");
    if (parser.stack.length > MAX_DEPTH)
      throw new UserError(`it is nested over ${MAX_DEPTH} deep. Check that it is the right file.`);
    yield* parser.next(lexeme);
  }
  yield* parser.end();
}

/**
 * Turns parsed YAML into plain values. The library can do that too, but it reads scalars and merge keys differently
 * from kubectl, and it limits the number of aliases instead of their expanded size.
 */
class ValueReader {
  readonly #anchors = new Map<string, { value: unknown; size: number }>();
  #size = 0;

  constructor(readonly fault: (offset: number, cause: string) => Error) {}

  read(node: ParsedNode | null): unknown {
    if (!node) return null;
    if (isAlias(node)) {
      const anchor = this.#anchors.get(node.source);
      if (!anchor)
        throw this.fault(node.range[0], `*${node.source} has no complete anchor before it. Add one, or quote it.`);
      this.#size += anchor.size;
      if (this.#size > MAX_EXPANDED_SIZE) throw this.fault(node.range[0], "its aliases expand too far. Use fewer.");
      return anchor.value;
    }
    const before = this.#size;
    this.#size += SIZE_OF_A_VALUE;
    let value: unknown;
    if (isScalar(node)) value = this.#scalar(node);
    else if (isSeq(node)) value = node.items.map((item) => this.read(item));
    else value = this.#map(node);
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - before });
    return value;
  }

  #scalar({ source, tag, type }: Scalar.Parsed): unknown {
    this.#size += source.length;
    if (tag === "tag:yaml.org,2002:binary") return Buffer.from(source, "base64").toString();
    const isTyped = tag ? /^tag:yaml.org,2002:(int|float|bool|null)$/.test(tag) : type === Scalar.PLAIN;
    return isTyped ? plainScalarOf(source) : source;
  }

  #map({ items }: YAMLMap.Parsed): unknown {
    const entries: [string, unknown][] = [];
    const written = new Set<string>();
    for (const pair of items) {
      const offset = pair.key?.range[0] ?? 0;
      const [key, value] = [this.read(pair.key), this.read(pair.value)];
      if (typeof key === "object")
        throw this.fault(offset, "a key must be a word. Quote it, or fill in the placeholder.");
      if (key === "<<") {
        // As in kubectl: the first map in a list wins, and merged keys override those written above the <<.
        for (const merged of [value].flat().reverse()) {
          if (!isObject(merged)) throw this.fault(offset, "<< merges only maps. Give it a map or a list of maps.");
          for (const entry of Object.entries(merged)) entries.push(entry);
        }
        continue;
      }
      const name = String(key);
      const advice = hiddenCharacterAdvice(name);
      if (advice) throw this.fault(offset, `a key ${advice}`);
      if (written.has(name))
        throw this.fault(offset, `"${name}" is set twice. Remove one, or put --- between objects.`);
      written.add(name);
      entries.push([name, value]);
    }
    return Object.fromEntries(entries);
  }
}
