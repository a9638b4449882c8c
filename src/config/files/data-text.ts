/**
 * Turns YAML or JSON into plain data, and remembers the line of every key. It walks the syntax tree itself, because the
 * parser's own conversion reports a bad alias with no line, and its search for repeated keys takes quadratic time.
 */
import { type Alias, type Document, isAlias, isMap, isNode, isScalar, isSeq, type Scalar, type YAMLMap } from 'yaml';
import { Lexer, LineCounter, parseDocument, visit } from 'yaml';
import { parseDurationMs } from '../duration.js';
import { mayBeOctal, mayBeThousands, SEPARATOR_ADVICE } from '../numerals.js';
import type { OptionPath, Schema } from '../options.js';
import { shown } from '../../text/shown.js';
import { formsAt } from './schema-forms.js';
import { explainAlias, explainSyntax } from './syntax-errors.js';

const DEEPEST = 10;
/** Counted with every alias spelled out. */
const MAX_VALUES = 250_000;
const MAX_CHARACTERS = 32_000_000;
const MAX_KEY = 80;
const TOO_DEEP = `This is nested more deeply than the limit of ${DEEPEST} levels`;
const COMMA_IN_NUMBER = `Inside { }, a comma ends a value. ${SEPARATOR_ADVICE}`;

/** What is special about one kind of file. */
export interface DataKind {
  /** As in "a scenario". */
  readonly noun: string;
  /** Completes "A scenario is a map of keys, with at least ...". */
  readonly needs: string;
  /** Whether the value under these keys stays as it is written, even if it looks like a number. Lists add no key. */
  isText(keys: readonly string[]): boolean;
  /** Of its rules. It tells whether a number could mean two things, or only one of them is in range. */
  readonly schema?: Schema;
  /** Rewrites each value that is text in the file. It may throw an error whose message is for the user. */
  expand?(text: string): string | undefined;
}

export class TextError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

export interface Place {
  readonly line: number;
  readonly value: unknown;
  /** The value as the file has it, if `expand` made something else of it. */
  readonly unexpanded?: string | undefined;
}

export class DataText {
  readonly data: unknown;
  readonly #kind: DataKind;
  readonly #lines = new LineCounter();
  readonly #targets: Map<Alias, unknown>;
  /** Of each map and list in `data`. */
  readonly #entries = new Map<unknown, Map<string | number, Place>>();
  readonly #firstLine: number;
  #values = 0;
  #characters = 0;

  constructor(text: string, kind: DataKind) {
    this.#kind = kind;
    const document = this.#parse(tidied(text));
    this.#firstLine = this.#lineAt(document.contents);
    if (!isMap(document.contents))
      throw this.#mistake(document.contents, `A ${kind.noun} is a map of keys, with at least ${kind.needs}`);
    this.#targets = aliasTargets(document);
    this.data = this.#read(document.contents, [], 0);
  }

  /** Where the key stands, or else the nearest key above it that the file has. */
  placeOf(path: OptionPath): Place {
    let found: Place = { value: this.data, line: this.#firstLine };
    for (const key of path) {
      // One entry may stand where a list may.
      if (typeof key === 'number' && !Array.isArray(found.value)) continue;
      const entry = this.#entries.get(found.value)?.get(key);
      if (entry === undefined) break;
      found = entry;
    }
    return found;
  }

  #parse(text: string): Document {
    const { noun } = this.#kind;
    if (text.includes('\0')) throw new TextError(1, `This is not text. A ${noun} is a YAML or JSON file`);
    requireFewBrackets(text);
    const document = parseDocument(text, {
      lineCounter: this.#lines,
      // Whatever the file declares, it holds only maps, lists, text, numbers and truth values.
      schema: 'core',
      resolveKnownTags: false,
      merge: false,
      uniqueKeys: false,
      prettyErrors: false,
      logLevel: 'error',
    });
    const fault = document.errors[0] ?? document.warnings[0];
    if (fault === undefined) return document;
    const explained: Record<string, string> = {
      MULTIPLE_DOCS: `A file holds one ${noun}, and a second begins here`,
      RESOURCE_EXHAUSTION: TOO_DEEP,
    };
    const line = this.#lines.linePos(fault.pos[0]).line || 1;
    throw new TextError(line, explained[fault.code] ?? explainSyntax(fault, text.split('\n')[line - 1] ?? ''));
  }

  #read(node: unknown, keys: readonly string[], depth: number): unknown {
    if (depth > DEEPEST) throw this.#mistake(node, `${TOO_DEEP}, or contains itself`);
    if (++this.#values > MAX_VALUES) throw this.#tooLarge(node, MAX_VALUES, 'values');
    if (isScalar(node) && (this.#characters += node.source?.length ?? 0) > MAX_CHARACTERS)
      throw this.#tooLarge(node, MAX_CHARACTERS, 'characters');
    if (isAlias(node)) {
      const target = this.#targets.get(node);
      if (target === undefined) throw this.#mistake(node, explainAlias(node.source, keys.at(-1) ?? ''));
      return this.#read(target, keys, depth);
    }
    if (isScalar(node)) return this.#readScalar(node, keys);
    if (isMap(node)) {
      const entries = this.#readEntries(node, keys, depth + 1);
      return this.#noted(Object.fromEntries([...entries].map(([name, { value }]) => [name, value])), entries);
    }
    if (!isSeq(node)) return undefined;
    const items = node.items
      .map((item) => this.#readEntry(item, keys, depth + 1, this.#lineAt(item)))
      // An entry that `expand` left unset is not there.
      .filter(({ value, unexpanded }) => value !== undefined || unexpanded === undefined);
    return this.#noted(
      items.map(({ value }) => value ?? null),
      new Map(items.entries()),
    );
  }

  #readEntry(node: unknown, keys: readonly string[], depth: number, line: number): Place {
    const value = this.#read(node, keys, depth);
    const target = isAlias(node) ? this.#targets.get(node) : node;
    const typed = isScalar(target) ? target.value : undefined;
    const isExpanded =
      typeof typed === 'string' && this.#kind.expand !== undefined && this.#kind.expand(typed) !== typed;
    return { value, line, unexpanded: isExpanded ? typed : undefined };
  }

  #readScalar(node: Scalar, keys: readonly string[]): unknown {
    // A key with nothing after it is a key that is not set.
    if (node.value === null) return undefined;
    const isText = this.#kind.isText(keys);
    if (typeof node.value !== 'string')
      return isText || this.#isAmbiguous(node.source!, keys) ? node.source : node.value;
    let text: string | undefined = node.value;
    try {
      if (this.#kind.expand !== undefined) text = this.#kind.expand(text);
    } catch (error) {
      throw this.#mistake(node, `Option "${keys.join('.')}" ${(error as Error).message}`);
    }
    if (isText || text === undefined || this.#isAmbiguous(text.trim(), keys)) return text;
    return asMeant(text, keys.at(-1) ?? '');
  }

  /** Such a number stays text, which its option then refuses. */
  #isAmbiguous(numeral: string, keys: readonly string[]): boolean {
    if (mayBeOctal(numeral)) return true;
    if (!mayBeThousands(numeral, false)) return false;
    return formsAt(this.#kind.schema ?? {}, keys).some(
      ({ type, maximum = 0 }) =>
        Number(numeral.replace('.', '')) <= maximum &&
        mayBeThousands(numeral, type === 'number' && !keys.at(-1)!.endsWith('Ms')),
    );
  }

  #readEntries(map: YAMLMap, keys: readonly string[], depth: number): Map<string | number, Place> {
    const own = new Map<string | number, Place>();
    for (const { key, value } of map.items) {
      const name = isScalar(key) ? key.source?.trim() : undefined;
      if (name === undefined || name.length > MAX_KEY) throw this.#mistake(key, 'A key must be a short name');
      if (value === null && own.size > 0 && /^\d/.test(name)) throw this.#mistake(key, COMMA_IN_NUMBER);
      const before = own.get(name);
      if (before !== undefined)
        throw this.#mistake(key, `The key ${shown(name)} is already set on line ${before.line}`);
      own.set(name, this.#readEntry(value, name === '<<' ? keys : [...keys, name], depth, this.#lineAt(key)));
    }
    // YAML's merge key. The map's own keys win, and then the earlier source.
    const merged = own.get('<<');
    if (merged === undefined) return own;
    own.delete('<<');
    for (const source of [merged.value].flat()) {
      const entries = Array.isArray(source) ? undefined : this.#entries.get(source);
      if (entries === undefined) throw new TextError(merged.line, '"<<" must be a map, or a list of maps');
      for (const [name, entry] of entries) if (!own.has(name)) own.set(name, entry);
    }
    return own;
  }

  #noted(value: object, entries: Map<string | number, Place>): object {
    this.#entries.set(value, entries);
    return value;
  }

  #lineAt(node: unknown): number {
    return this.#lines.linePos((isNode(node) ? node.range?.[0] : undefined) ?? 0).line || 1;
  }

  #tooLarge(node: unknown, most: number, what: string): TextError {
    const limit = `${most.toLocaleString('en-US')} ${what}`;
    return this.#mistake(node, `With its aliases spelled out, the file passes the limit of ${limit}`);
  }

  #mistake(node: unknown, message: string): TextError {
    return new TextError(this.#lineAt(node), message);
  }
}

/** The parser needs seconds to give up on a file of nothing but brackets, and a reloading proxy would stand still. */
function requireFewBrackets(text: string): void {
  let line = 1;
  let open = 0;
  for (const token of new Lexer().lex(text)) {
    if (token === '[' || token === '{') open++;
    else if (token === ']' || token === '}') open = Math.max(0, open - 1);
    else if (token.includes('\n')) line += token.split('\n').length - 1;
    // Far above the limit, so that a few missing brackets are still reported as what they are.
    if (open > 100 * DEEPEST) throw new TextError(line, TOO_DEEP);
  }
}

function aliasTargets(document: Document): Map<Alias, unknown> {
  const anchors = new Map<string, unknown>();
  const targets = new Map<Alias, unknown>();
  visit(document, {
    Node(_, node) {
      if (isAlias(node)) targets.set(node, anchors.get(node.source));
      else if (node.anchor !== undefined) anchors.set(node.anchor, node);
    },
  });
  return targets;
}

const MARKDOWN_FENCE = /^```\w* *$/gm;
const LOOKS_LIKE_JSON = /^\s*(\{\s*["/]|\/[/*])/;
const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

/** Undoes what editors and web pages do to text, and keeps every line where it is. */
function tidied(typed: string): string {
  const text = typed.replace(/\r\n?/g, '\n').replaceAll('\u00a0', ' ').replace(MARKDOWN_FENCE, '');
  if (!LOOKS_LIKE_JSON.test(text)) return text;
  return text.replace(STRING_OR_COMMENT, (found) => (found.startsWith('"') ? found : found.replace(/[^\n]+/g, ' ')));
}

/** A quoted number or truth value means what it says, as does a duration for an option in milliseconds. */
function asMeant(value: string, key: string): unknown {
  const text = value.trim();
  if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) return Number(text);
  if (/^(true|yes|on)$/i.test(text)) return true;
  if (/^(false|no|off)$/i.test(text)) return false;
  return (key.endsWith('Ms') ? parseDurationMs(text) : undefined) ?? text;
}
