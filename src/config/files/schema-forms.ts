/** What a file's rules expect at each place in it. */
import type { Schema } from '../options.js';

/** The forms that the value under these keys may take. Lists add no key. */
export function formsAt(schema: Schema, keys: readonly string[]): Schema[] {
  let forms = formsOf(schema);
  for (const key of keys) {
    forms = forms.flatMap(({ properties = {}, additionalProperties }) => {
      const inner = Object.hasOwn(properties, key) ? properties[key] : additionalProperties;
      return inner ? formsOf(inner) : [];
    });
  }
  return forms;
}

function formsOf(schema: Schema): Schema[] {
  return schema.anyOf?.flatMap(formsOf) ?? (schema.items === undefined ? [schema] : formsOf(schema.items));
}
