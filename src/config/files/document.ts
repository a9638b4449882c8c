/** Parses YAML or JSON, within the limits of a file. */
import { type Document, isCollection, isNode, isPair, type Node } from 'yaml';
import { Lexer, LineCounter, parseDocument, visit } from 'yaml';
import { ENCODINGS, FileError } from './read.js';
import { explainAlias, explainSyntax } from './syntax-errors.js';

const DEEPEST = 10;
const MAX_VALUES = 250_000;
const MAX_CHARACTERS = 32_000_000;
const TOO_DEEP = `This is nested more deeply than the limit of ${DEEPEST} levels`;

export interface ParsedFile {
  /** It has no aliases left. */
  readonly document: Document;
  readonly text: string;
  readonly lineOf: (node: unknown) => number;
  readonly mistake: (node: unknown, message: string) => FileError;
}

export function parseFile(path: string, noun: string, typed: string): ParsedFile {
  const text = tidied(typed);
  const onLine = (line: number, message: string): FileError => new FileError(`${path}:${line}: ${message}`);
  if (text.includes('\0')) throw onLine(1, `This is not text. A ${noun} is a YAML or JSON file in ${ENCODINGS}`);
  const overgrown = lineOfTooManyBrackets(text);
  if (overgrown !== undefined) throw onLine(overgrown, TOO_DEEP);

  const lineCounter = new LineCounter();
  const document = parseDocument(text, {
    lineCounter,
    // Whatever the file declares, it holds only maps, lists, text, numbers and truth values.
    schema: 'core',
    resolveKnownTags: false,
    merge: true,
    // The parser's search for repeated keys takes quadratic time.
    uniqueKeys: false,
    prettyErrors: false,
  });
  const lineAt = (offset = 0): number => lineCounter.linePos(offset).line || 1;
  const fault = document.errors[0] ?? document.warnings[0];
  if (fault !== undefined) {
    const line = lineAt(fault.pos[0]);
    if (fault.code === 'MULTIPLE_DOCS') throw onLine(line, `A file holds one ${noun}, and a second begins here`);
    throw onLine(
      line,
      fault.code === 'RESOURCE_EXHAUSTION' ? TOO_DEEP : explainSyntax(fault, text.split('\n')[line - 1]),
    );
  }
  const lineOf = (node: unknown): number => lineAt(isNode(node) ? node.range?.[0] : 0);
  const file: ParsedFile = { document, text, lineOf, mistake: (node, message) => onLine(lineOf(node), message) };
  spellOutAliases(file);
  return file;
}

/**
 * Each use of an anchor gets a copy, since `1.10` or `off` is text under one key and not under another. Left to
 * `toJS`, a bad alias would have no line, the limit would count uses and not size, and the time would be quadratic.
 */
function spellOutAliases({ document, mistake }: ParsedFile): void {
  const anchors = new Map<string, Node>();
  let values = 0;
  let characters = 0;
  visit(document, {
    Alias(_, alias, above) {
      const target = anchors.get(alias.source);
      if (target === undefined) throw mistake(alias, explainAlias(alias.source, String(above.findLast(isPair)?.key)));
      return Object.assign(target.clone(), { range: alias.range }) as Node;
    },
    Value(role, node, above) {
      if (node.anchor !== undefined) anchors.set(node.anchor, node);
      // Or its copies would set the anchor again.
      delete node.anchor;
      if (above.filter(isCollection).length > DEEPEST) throw mistake(node, `${TOO_DEEP}, or contains itself`);
      if (isCollection(node)) values += node.items.length;
      else if (role !== 'key') characters += node.source?.length ?? 0;
      if (values > MAX_VALUES) throw mistake(node, tooLarge(MAX_VALUES, 'values'));
      if (characters > MAX_CHARACTERS) throw mistake(node, tooLarge(MAX_CHARACTERS, 'characters'));
    },
  });
}

const tooLarge = (most: number, what: string): string =>
  `With its aliases spelled out, the file passes the limit of ${most.toLocaleString('en-US')} ${what}`;

/** The parser needs seconds to give up on a file of nothing but brackets, and a reloading proxy would stand still. */
function lineOfTooManyBrackets(text: string): number | undefined {
  let line = 1;
  let open = 0;
  for (const token of new Lexer().lex(text)) {
    if (token === '[' || token === '{') open++;
    else if (token === ']' || token === '}') open = Math.max(0, open - 1);
    else if (token.includes('\n')) line += token.split('\n').length - 1;
    // Far above the limit, so that a few missing brackets are still reported as what they are.
    if (open > 100 * DEEPEST) return line;
  }
  return undefined;
}

const LOOKS_LIKE_JSON = /^\s*(\{\s*["/]|\/[/*])/;
const STRING_OR_COMMENT = /"(?:[^"\\\n]|\\.)*"?|\/\/.*|\/\*[^]*?(?:\*\/|$)/g;

/** Undoes what editors and web pages do to text, blanks the comments of JSON, and keeps every line where it is. */
function tidied(typed: string): string {
  const text = typed.replace(/\r\n?/g, '\n').replaceAll('\u00a0', ' ');
  if (!LOOKS_LIKE_JSON.test(text)) return text;
  return text.replace(STRING_OR_COMMENT, (found) => (found.startsWith('"') ? found : found.replace(/[^\n]+/g, ' ')));
}
