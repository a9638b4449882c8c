import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

const SOURCE = new URL('../src/', import.meta.url);
const { dependencies } = JSON.parse(readFileSync(new URL('../package.json', import.meta.url), 'utf8'));
const source = readdirSync(SOURCE, { recursive: true })
  .filter((file) => file.endsWith('.ts'))
  .map((file) => readFileSync(new URL(file, SOURCE), 'utf8'))
  .join('\n');

/** Names the package in `from 'a/b'`, `require('@a/b/c')` and the like. */
const FILE_IN_PACKAGE = /(?:from |import |import\(|require\()'((?:@[\w-]+\/)?\w[\w.-]*)\/[^']+'/g;

/** A package that lists its exports lets nothing else be loaded. */
const hasOpenFiles = (name) =>
  !('exports' in JSON.parse(readFileSync(new URL(`../node_modules/${name}/package.json`, import.meta.url), 'utf8')));

// A peer cannot be pinned, so nothing private of one may be used at all.
test('a package whose private files are used is pinned to one version', () => {
  const reachedInto = Array.from(source.matchAll(FILE_IN_PACKAGE), ([, name]) => name).filter(hasOpenFiles);
  expect(reachedInto).toContain('undici');
  for (const name of reachedInto) expect(dependencies[name], name).toMatch(/^\d+\.\d+\.\d+$/);
});

test('no private member of prom-client is used, since its version is a range', () => {
  expect(source).not.toMatch(/getForPromString|sharedLabels|hashMap/);
});
