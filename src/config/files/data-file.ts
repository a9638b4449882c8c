/** Reads a YAML or JSON file as people save it. A mistake is reported with the file's name and its line. */
import { isMap, isScalar, isSeq, type Pair } from 'yaml';
import { numeralAdvice } from '../numerals.js';
import { OptionError, type OptionPath } from '../options.js';
import { shown } from '../../text/shown.js';
import { type ParsedFile, parseFile } from './document.js';
import { type DataKind, interpret } from './values.js';

/** Where the problem of an `OptionError` shows the option's value. */
const SHOWN_VALUE = /(?<=but is |but names |is not an address: |cannot be used: )(?:"(?:[^"\\]|\\.)*"|\S+$)/;

export class DataFile {
  readonly #kind: DataKind;
  readonly #file: ParsedFile;

  constructor(path: string, kind: DataKind, text: string) {
    this.#kind = kind;
    this.#file = parseFile(path, kind.noun, text);
    const { contents } = this.#file.document;
    if (!isMap(contents))
      throw this.#file.mistake(contents, `A ${kind.noun} is a map of keys, with at least ${kind.needs}`);
    interpret(this.#file, kind);
  }

  read<T>(check: (data: unknown) => T): T {
    try {
      return check(this.#file.document.toJS());
    } catch (error) {
      throw this.located(error);
    }
  }

  /** Gives an error about an option the line of that option. */
  located(error: unknown): unknown {
    if (!(error instanceof OptionError)) return error;
    const { key, value: node } = entryAt(this.#file.document.contents, error.path);
    const { value, source = '' } = isScalar(node) ? node : {};
    // What the file takes from elsewhere is likely a secret.
    const isExpanded = this.#kind.expand !== undefined && this.#kind.expand(source) !== source;
    const message = isExpanded
      ? error.message.replace(SHOWN_VALUE, () => `the value of ${shown(source)}`)
      : error.message;
    const isRefused = typeof value === 'string' && error.problem.endsWith(`but is ${shown(value)}`);
    const advice = isRefused ? numeralAdvice(value) : undefined;
    return this.#file.mistake(key, advice ? `${message}. ${advice}` : message);
  }
}

type Entry = Pick<Pair, 'key' | 'value'>;

/** Or else the nearest entry above it that the file has. Not `getIn`, which gives no key and does not look into `<<`. */
function entryAt(root: unknown, path: OptionPath): Entry {
  let found: Entry = { key: root, value: root };
  for (const step of path) {
    // One entry may stand where a list may.
    if (typeof step === 'number' && !isSeq(found.value)) continue;
    const entry = entryIn(found.value, step);
    if (entry === undefined) break;
    found = entry;
  }
  return found;
}

function entryIn(node: unknown, step: string | number): Entry | undefined {
  if (isSeq(node)) return node.has(step) ? { key: node.get(step, true), value: node.get(step, true) } : undefined;
  if (!isMap(node)) return undefined;
  const merged = node.get('<<');
  const sources = isSeq(merged) ? merged.items : [merged];
  return node.items.find(({ key }) => String(key) === step) ?? sources.map((each) => entryIn(each, step)).find(Boolean);
}
