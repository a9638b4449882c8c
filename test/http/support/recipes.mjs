/** Runs the code in docs/guide/clients.md, so that what is tested is what people copy. */
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';

const PAGE = readFileSync(new URL('../../../docs/guide/clients.md', import.meta.url), 'utf8');
const AsyncFunction = (async () => {}).constructor;

/** The first code under a heading, less its imports. */
export function recipe(heading) {
  const section = PAGE.split(/^## /m).find((each) => each.startsWith(`${heading}\n`));
  return /```js\n(.*?)```/s.exec(section)[1].replace(/^import .*\n/gm, '');
}

export function edited(code, from, to) {
  const result = code.replace(from, to);
  assert.notEqual(result, code, `The recipe has no ${from}`);
  return result;
}

/** Runs `code` with the names in `scope`, and gives the value of the expression `result`. */
export function evaluate(code, scope, result) {
  return new AsyncFunction(...Object.keys(scope), `${code}; return ${result};`)(...Object.values(scope));
}
