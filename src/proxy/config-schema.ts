/** What follows from the shape of the config's rules: the JSON Schema for editors, and which values are text. */
import type { Schema } from '../config/options.js';
import { formsAt } from '../config/files/schema-forms.js';
import { CONFIG_RULE } from './config-rules.js';

const VARIABLE = String.raw`\$\{`;
const NUMBER = String.raw`^\s*[+-]?[\d.]+([eE][+-]?\d+)?\s*$`;
const DURATION = String.raw`^\s*([\d.]+ ?[^\d\s.]+ ?)+$`;
const TRUTH = '^(true|false|yes|no|on|off)$';

/** Whether the option under these keys is text, so that `hold: off` or `listen: 8080` stays as it is written. */
export function isText(keys: readonly string[]): boolean {
  const forms = formsAt(CONFIG_RULE.schema, keys);
  // Where an option takes text or `false`, as `switches` does, "false" is no text.
  return forms.some(({ type }) => type === 'string') && !forms.some(({ type }) => type === 'boolean');
}

/** `npm run schema` writes it to proxy.schema.json. */
export function editorSchema(): object {
  const { properties, ...root } = widened(CONFIG_RULE.schema, '') as { properties: object };
  return {
    $schema: 'http://json-schema.org/draft-07/schema#',
    title: 'weirgate proxy config',
    ...root,
    description: 'The file that "weirgate proxy --config" reads',
    properties: { $schema: { type: 'string' }, ...properties },
    patternProperties: { '^x-': {} },
  };
}

/** The rules see values after they were read. A file may also spell them with quotes, units and variables. */
function widened(schema: Schema, key: string): object {
  const { description, ...form } = schema;
  const { type, anyOf, items, properties, additionalProperties } = form;
  const orSpelled = (...patterns: string[]): object => ({
    description,
    anyOf: [form, { type: 'string', pattern: [...patterns, VARIABLE].join('|') }],
  });
  if (anyOf !== undefined) return { description, anyOf: anyOf.map((each) => widened(each, key)) };
  if (items !== undefined) return { ...schema, items: widened(items, key) };
  if (additionalProperties) return { ...schema, additionalProperties: widened(additionalProperties, '') };
  if (properties !== undefined) {
    const inner = Object.entries(properties).map(([name, each]) => [name, widened(each, name)] as const);
    return { ...schema, properties: Object.fromEntries(inner) };
  }
  if (type === 'boolean') return orSpelled(TRUTH);
  if (type !== 'string') return key.endsWith('Ms') ? orSpelled(NUMBER, DURATION) : orSpelled(NUMBER);
  return form.enum === undefined ? { description, type: ['string', 'number', 'boolean'] } : orSpelled();
}
