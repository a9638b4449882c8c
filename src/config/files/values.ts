/** What the keys and values of a file mean, which depends on the option that they stand under. */
import { isMap, isPair, isScalar, isSeq, Scalar, visit, type YAMLMap } from 'yaml';
import { parseDurationMs } from '../duration.js';
import { mayBeOctal, mayBeThousands, SEPARATOR_ADVICE } from '../numerals.js';
import type { Schema } from '../options.js';
import { shown } from '../../text/shown.js';
import type { ParsedFile } from './document.js';
import { ENCODINGS, UNDECODED } from './read.js';
import { formsAt } from './schema-forms.js';

const MAX_KEY = 80;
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

/** Gives each scalar of the document the value that it stands for. Its `source` stays as it was typed. */
export function interpret(file: ParsedFile, kind: DataKind): void {
  const { document, text, mistake } = file;
  visit(document, {
    Map: (_, map) => checkKeys(map, file),
    Scalar(role, node, above) {
      if (node.source?.includes(UNDECODED) && text.slice(node.range?.[0], node.range?.[1]).includes(UNDECODED))
        throw mistake(node, `This has a character in another encoding. Save the file in ${ENCODINGS}`);
      if (role === 'key') return undefined;
      // A key with nothing after it is a key that is not set.
      if (node.value === null) return void (node.value = role === 'value' ? undefined : null);
      const keys = above.flatMap((each) => (isPair(each) && String(each.key) !== '<<' ? String(each.key) : []));
      try {
        node.value = valueOf(node, keys, kind);
      } catch (error) {
        throw mistake(node, `Option "${keys.join('.')}" ${(error as Error).message}`);
      }
      // An entry of a list that `expand` left unset is not there.
      return node.value === undefined && role !== 'value' ? visit.REMOVE : undefined;
    },
  });
}

function checkKeys(map: YAMLMap, { lineOf, mistake }: ParsedFile): void {
  const seen = new Map<string, Scalar>();
  for (const pair of map.items) {
    const { key, value } = pair;
    const name = isScalar(key) ? key.source?.trim() : undefined;
    if (!isScalar(key) || name === undefined || name.length > MAX_KEY) throw mistake(key, 'A key must be a short name');
    if (value === null && seen.size > 0 && /^\d/.test(name)) throw mistake(key, COMMA_IN_NUMBER);
    if (seen.has(name)) throw mistake(key, `The key ${shown(name)} is already set on line ${lineOf(seen.get(name))}`);
    if (name === '<<' && !(isSeq(value) ? value.items : [value]).every(isMap))
      throw mistake(key, '"<<" must be a map, or a list of maps');
    // Plain, so that the "<<" of a JSON file merges too.
    seen.set(name, Object.assign(key, { value: name, type: Scalar.PLAIN }));
    pair.value ??= new Scalar(null);
  }
}

function valueOf({ value, source = '' }: Scalar, keys: readonly string[], kind: DataKind): unknown {
  const isText = kind.isText(keys);
  if (typeof value !== 'string') return isText || isAmbiguous(source, keys, kind) ? source : value;
  const text = kind.expand === undefined ? value : kind.expand(value);
  return isText || text === undefined || isAmbiguous(text.trim(), keys, kind) ? text : asMeant(text, keys.at(-1) ?? '');
}

/** Such a number stays text, which its option then refuses. */
function isAmbiguous(numeral: string, keys: readonly string[], { schema = {} }: DataKind): boolean {
  if (mayBeOctal(numeral)) return true;
  if (!mayBeThousands(numeral, false)) return false;
  return formsAt(schema, keys).some(
    ({ type, maximum = 0 }) =>
      Number(numeral.replace('.', '')) <= maximum &&
      mayBeThousands(numeral, type === 'number' && !keys.at(-1)!.endsWith('Ms')),
  );
}

/** A quoted number or truth value means what it says, as does a duration for an option in milliseconds. */
function asMeant(value: string, key: string): unknown {
  const text = value.trim();
  if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text)) return Number(text);
  if (/^(true|yes|on)$/i.test(text)) return true;
  if (/^(false|no|off)$/i.test(text)) return false;
  return (key.endsWith('Ms') ? parseDurationMs(text) : undefined) ?? text;
}
