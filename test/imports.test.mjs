import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';

function check(files) {
  const root = mkdtempSync(join(tmpdir(), 'imports-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const [file, source] of Object.entries(files)) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), source);
  }
  return spawnSync(process.execPath, ['scripts/check-imports.mjs', root], { encoding: 'utf8' });
}

it('passes imports that point down', () => {
  const source = "import '../../core/a.js'; import '../b.js'; import 'node:http';";
  expect(check({ 'http/inner/a.ts': source }).status).toBe(0);
});

it('fails on every way of importing upwards, sideways, or from outside into the control', () => {
  const { status, stdout } = check({
    'core/a.ts': "import type { A } from '../cluster/a.js';",
    'core/b.ts': "import 'node:timers';",
    'http/a.ts': "export * from '../sim/a.js';",
    'cluster/a.ts': "void import('../http/a.js');",
    'guard/a.ts': "require('../cluster/a.js');",
    'runtime/a.ts': "type A = import('../api/a.js').A;",
    'stray/a.ts': '',
  });
  expect(status).toBe(1);
  expect(stdout.trim().split('\n').sort()).toEqual([
    'cluster/a.ts: cluster may not import from http',
    'core/a.ts: core may not import from cluster',
    'core/b.ts: core may not import "node:timers"',
    'guard/a.ts: guard may not import from cluster',
    'http/a.ts: http may not import from sim',
    'runtime/a.ts: runtime may not import from api',
    'stray/a.ts: the folder "stray" is in no row',
  ]);
});

it('fails when it finds nothing to check', () => {
  expect(check({}).status).toBe(1);
});
