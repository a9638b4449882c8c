/** Finds a scenario by name or path, and reads it as people save it. A mistake is reported with its line. */
import { isUtf8 } from 'node:buffer';
import { closeSync, existsSync, openSync, readdirSync, readSync } from 'node:fs';
import { basename, extname, join } from 'node:path';
import { OptionError } from '../core/options.js';
import type { Scenario } from './scenario.js';
import { readScenario } from './scenario-rules.js';
import { ScenarioSyntaxError, ScenarioText } from './scenario-text.js';

const BUILT_IN = join(__dirname, '../../scenarios');
const MOST_BYTES = 1024 * 1024;

/** A mistake of the user's. Its message says all that there is to say. */
export class ScenarioError extends Error {}

export function builtInNames(): string[] {
  return readdirSync(BUILT_IN)
    .filter((file) => file.endsWith('.yaml'))
    .map((file) => basename(file, '.yaml'))
    .sort();
}

/** A built-in name means the same in every folder. A file of that name is reached as `./name`. */
export function scenarioPath(nameOrPath: string): string {
  if (builtInNames().includes(nameOrPath)) return join(BUILT_IN, `${nameOrPath}.yaml`);
  if (existsSync(nameOrPath)) return nameOrPath;
  throw new ScenarioError(
    `"${nameOrPath}" is neither a file nor a built-in scenario. Those are: ${builtInNames().join(', ')}`,
  );
}

export function loadScenario(nameOrPath: string): Scenario {
  const path = scenarioPath(nameOrPath);
  return parseScenario(decode(readBytes(path)), path);
}

export function parseScenario(text: string, path: string): Scenario {
  let source: ScenarioText | undefined;
  try {
    source = new ScenarioText(text);
    return readScenario(source.data, basename(path, extname(path)));
  } catch (error) {
    if (error instanceof ScenarioSyntaxError) throw new ScenarioError(`${path}:${error.line}: ${error.message}`);
    if (error instanceof OptionError)
      throw new ScenarioError(`${path}:${source?.lineOf(error.path)}: ${error.message}`);
    throw error;
  }
}

/** Reads no further than the limit, since the path may be a pipe or a device. */
function readBytes(path: string): Buffer {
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
    const { code, message } = error as NodeJS.ErrnoException;
    throw new ScenarioError(`${path} cannot be read: ${code === 'EISDIR' ? 'it is a folder' : message}`);
  }
  if (length > MOST_BYTES) throw new ScenarioError(`${path} is larger than the limit of 1 MiB`);
  return buffer.subarray(0, length);
}

/** The decoder drops a byte order mark. */
function decode(bytes: Buffer): string {
  return new TextDecoder(encodingOf(bytes)).decode(bytes);
}

/** Windows PowerShell writes UTF-16, or the old Windows code page. With no mark, the first letter's zero byte tells. */
function encodingOf(bytes: Buffer): string {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || second === 0) return 'utf-16le';
  if ((first === 0xfe && second === 0xff) || first === 0) return 'utf-16be';
  return isUtf8(bytes) || (first === 0xef && second === 0xbb) ? 'utf-8' : 'windows-1252';
}
