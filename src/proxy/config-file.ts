/** Reads a config file into a plan. Every mistake is found here, and comes with its line. */
import { dirname, resolve } from 'node:path';
import { DataFile } from '../config/files/data-file.js';
import { decode } from '../config/files/read.js';
import type { DataKind } from '../config/files/values.js';
import { CONFIG_RULE, VERSION_RULE } from './config-rules.js';
import { isText } from './config-schema.js';
import { type Plan, planProxy } from './plan.js';
import type { WatchedFiles } from '../config/files/watched-files.js';
import { expandVariables } from './variables.js';

export interface Loaded {
  readonly plan: Plan;
  /** Says where the user wrote the option that an error is about. */
  readonly locate: (error: unknown) => unknown;
}

const CONFIG: DataKind = {
  noun: 'config',
  needs: '"listeners" and "clusters"',
  isText,
  schema: CONFIG_RULE.schema,
  expand: (text) => expandVariables(text, process.env),
};

export function loadConfig(path: string, files: WatchedFiles): Loaded {
  const file = new DataFile(path, CONFIG, decode(files.read(path)));
  const plan = file.read((data) => {
    const { version } = data as { version?: unknown };
    // First, since a later format would have keys that are unknown here.
    if (version !== undefined) VERSION_RULE.read(version, ['version']);
    const options = Object.entries(data as object).filter(([key]) => key !== '$schema' && !key.startsWith('x-'));
    const config = CONFIG_RULE.read(Object.fromEntries(options), []);
    return planProxy(config, (named) => files.read(resolve(dirname(path), named)));
  });
  return { plan, locate: (error) => file.located(error) };
}
