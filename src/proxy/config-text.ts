/** Reads a config's text. Every mistake that is found in it, here or later, comes with its line. */
import { DataFile } from '../config/files/data-file.js';
import type { DataKind } from '../config/files/values.js';
import { CONFIG_RULE, VERSION_RULE } from './config-rules.js';
import { isText } from './config-schema.js';
import { expandVariables } from './variables.js';

const CONFIG: DataKind = {
  noun: 'config',
  needs: '"listeners" and "clusters"',
  isText,
  schema: CONFIG_RULE.schema,
  expand: (text) => expandVariables(text, process.env),
};

export const parseConfig = (path: string, text: string): DataFile => new DataFile(path, CONFIG, text);

/** As plain data, whose rules are still to be checked. */
export function optionsIn(file: DataFile): object {
  return file.read((data) => {
    const { version } = data as { version?: unknown };
    // First, since a later format would have keys that are unknown here.
    if (version !== undefined) VERSION_RULE.read(version, ['version']);
    return Object.fromEntries(
      Object.entries(data as object).filter(([key]) => key !== '$schema' && !key.startsWith('x-')),
    );
  });
}
