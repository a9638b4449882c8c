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
  const source = "import '../../policy/a.js'; import '../b.js'; import 'node:http';";
  expect(check({ 'transport/inner/a.ts': source }).status).toBe(0);
});

it('fails on every way of importing upwards, sideways, or from outside into the control', () => {
  const { status, stdout } = check({
    'policy/a.ts': "import type { A } from '../cluster/a.js';",
    'policy/b.ts': "import 'node:timers';",
    'transport/a.ts': "export * from '../sim/a.js';",
    'cluster/a.ts': "void import('../transport/a.js');",
    'guard/a.ts': "require('../cluster/a.js');",
    'runtime/a.ts': "type A = import('../api/a.js').A;",
    'stray/a.ts': '',
  });
  expect(status).toBe(1);
  expect(stdout.trim().split('\n').sort()).toEqual([
    'cluster/a.ts: cluster may not import from transport',
    'guard/a.ts: guard may not import from cluster',
    'policy/a.ts: policy may not import from cluster',
    'policy/b.ts: policy may not import "node:timers"',
    'runtime/a.ts: runtime may not import from api',
    'stray/a.ts: the folder "stray" is in no row',
    'transport/a.ts: transport may not import from sim',
  ]);
});

it('fails on files that import each other, even through types and a third', () => {
  const { status, stdout } = check({
    'guard/a.ts': "import './inner/b.js';",
    'guard/inner/b.ts': "export * from '../c.js';",
    'guard/c.ts': "import type { A } from './a.js';",
  });
  expect([status, stdout]).toEqual([1, 'a circle: guard/a.ts -> guard/inner/b.ts -> guard/c.ts -> guard/a.ts\n']);
});

it('fails when it finds nothing to check', () => {
  expect(check({}).status).toBe(1);
});
