/** Finds a scenario by name or path, and reads it as people save it. A mistake is reported with its line. */
import { closeSync, existsSync, openSync, readdirSync, readSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument } from 'yaml';
import { parseDurationMs } from '../core/duration.js';
import { OptionError, type OptionPath } from '../core/options.js';
import type { Scenario } from './scenario.js';
import { readScenario } from './scenario-rules.js';

const BUILT_IN = join(__dirname, '../../scenarios');
const MOST_BYTES = 1024 * 1024;
const MOST_ALIASES = 100;

/** A mistake of the user's. Its message says all that there is to say. */
export class ScenarioError extends Error {}

export function builtInNames(): string[] {
  return readdirSync(BUILT_IN)
    .map((file) => basename(file, '.yaml'))
    .sort();
}

export function loadScenario(nameOrPath: string): Scenario {
  const isBuiltIn = builtInNames().includes(nameOrPath);
  if (!isBuiltIn && !existsSync(nameOrPath)) {
    throw new ScenarioError(
      `"${nameOrPath}" is neither a file nor a built-in scenario. Those are: ${builtInNames().join(', ')}`,
    );
  }
  const path = isBuiltIn ? join(BUILT_IN, `${nameOrPath}.yaml`) : nameOrPath;
  return parseScenario(readText(path), path);
}

export function parseScenario(text: string, path: string): Scenario {
  const lines = new LineCounter();
  const mistake = (offset: number, message: string): ScenarioError =>
    new ScenarioError(`${path}:${Math.max(1, lines.linePos(offset).line)}: ${message}`);
  const document = parseDocument(text, { lineCounter: lines, merge: true, prettyErrors: false, logLevel: 'error' });
  const [fault] = [...document.errors, ...document.warnings];
  if (fault?.code === 'MULTIPLE_DOCS')
    throw mistake(fault.pos[0], 'A file holds one scenario, and a second begins here');
  if (fault !== undefined) throw mistake(fault.pos[0], fault.message);
  if (!isMap(document.contents)) throw mistake(0, 'A scenario is a map of keys, with at least "nodes" and "load"');

  let data: unknown;
  try {
    data = asMeant(document.toJS({ maxAliasCount: MOST_ALIASES }), '', 0);
  } catch (error) {
    throw new ScenarioError(`${path}: ${(error as Error).message}`);
  }
  try {
    return readScenario(data, basename(path, extname(path)));
  } catch (error) {
    if (error instanceof OptionError) throw mistake(offsetOf(document, error.path), error.message);
    throw error;
  }
}

/** Reads no further than the limit, since the path may be a pipe or a device. */
function readText(path: string): string {
  const buffer = Buffer.alloc(MOST_BYTES + 1);
  let length = 0;
  try {
    const file = openSync(path, 'r');
    try {
      for (let read = 1; read > 0 && length < buffer.length; length += read)
        read = readSync(file, buffer, length, buffer.length - length, null);
    } finally {
      closeSync(file);
    }
  } catch (error) {
    throw new ScenarioError(`${path} cannot be read: ${(error as Error).message}`);
  }
  if (length > MOST_BYTES) throw new ScenarioError(`${path} is larger than the limit of 1 MiB`);
  // Windows PowerShell writes UTF-16. The decoder drops the byte order mark.
  const encoding = { 0xfffe: 'utf-16le', 0xfeff: 'utf-16be' }[buffer.readUInt16BE()] ?? 'utf-8';
  return new TextDecoder(encoding).decode(buffer.subarray(0, length)).replace(/\r\n?/g, '\n');
}

const DEEPEST = 10;

/** A quoted number or truth value means what it says, as does a duration for an option in milliseconds. */
function asMeant(value: unknown, key: string, depth: number): unknown {
  if (depth > DEEPEST) throw new Error('It is nested more deeply than any scenario, or an alias contains itself');
  if (Array.isArray(value)) return value.map((each) => asMeant(each, key, depth + 1));
  if (typeof value === 'object' && value !== null) {
    // A key with nothing after it is a key that is not set.
    return Object.fromEntries(
      Object.entries(value).map(([name, each]) => [name, asMeant(each ?? undefined, name, depth + 1)]),
    );
  }
  if (key === 'description') return typeof value === 'number' ? String(value) : value || undefined;
  if (typeof value !== 'string') return value;
  const text = value.trim();
  if (/^(\d+(\.\d+)?|\.\d+)$/.test(text)) return Number(text);
  if (/^(true|false)$/i.test(text)) return text.toLowerCase() === 'true';
  return (key.endsWith('Ms') ? parseDurationMs(text) : undefined) ?? text;
}

/** Where the key stands, or else the nearest key above it that the file has. */
function offsetOf(document: Document, path: OptionPath): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    // One entry may stand where a list may.
    if (typeof key === 'number' && !isSeq(node)) continue;
    const pair = isMap(node)
      ? node.items.find((each) => isScalar(each.key) && String(each.key.value) === key)
      : undefined;
    node = isSeq(node) ? node.items[key as number] : pair?.value;
    const found = pair?.key ?? node;
    if (!isNode(found)) break;
    offset = found.range?.[0] ?? offset;
  }
  return offset;
}
