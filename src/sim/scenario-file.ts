/** Finds a scenario by name or path, and reads it. */
import { existsSync, readdirSync } from 'node:fs';
import { basename, dirname, extname, join } from 'node:path';
import { DataFile } from '../config/files/data-file.js';
import { FileError, readText } from '../config/files/read.js';
import type { DataKind } from '../config/files/values.js';
import type { Scenario } from './scenario.js';
import { readScenario, SCENARIO_RULE } from './scenario-rules.js';

const BUILT_IN = join(__dirname, '../../scenarios');

const SCENARIO: DataKind = {
  noun: 'scenario',
  needs: '"nodes" and a source of calls, such as "load"',
  isText: (keys) => ['description', 'arrivals', 'route', 'pool'].includes(keys.at(-1) ?? ''),
  schema: SCENARIO_RULE.schema,
};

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
  throw new FileError(
    `"${nameOrPath}" is neither a file nor a built-in scenario. Those are: ${builtInNames().join(', ')}`,
  );
}

export function loadScenario(nameOrPath: string): Scenario {
  const path = scenarioPath(nameOrPath);
  return parseScenario(readText(path), path);
}

export function parseScenario(text: string, path: string): Scenario {
  return new DataFile(path, SCENARIO, text).read((data) =>
    readScenario(data, basename(path, extname(path)), dirname(path)),
  );
}
