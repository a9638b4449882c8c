import { spawnSync } from 'node:child_process';
import { cpSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { expect, it, onTestFinished } from 'vitest';

/** One run makes all of them, since each run starts a compiler. */
const CHANGES = [
  ['policy/retry-budget.d.ts', 'ratio?: number', 'ratio: number', '+    ratio: number;'],
  ['admin.d.ts', 'export type { Status }', '// ', '-        Status,'],
  [
    'cluster/nodes/subset.d.ts',
    'size?: number;',
    'size?: number;\nlot?: number;',
    'The option SubsetSettings.lot needs',
  ],
  ['cli/program.js', "'--watch'", "'--follow'", '-  --watch'],
  ['admin/metrics/metric-list.js', "'left_total'", "'gone_total'", '-weirgate_guard_left_total{name} counter'],
  [
    'admin/metrics/metric-list.js',
    '{ feature: name }',
    '{ switch: name }',
    '+weirgate_guard_feature_enabled{name, switch}',
  ],
  ['admin/routes.js', "'GET /traffic'", "'GET /load'", '-GET /traffic'],
  ['admin/controls.js', 'forMs: ', 'duringMs: ', '-  forMs'],
  ['sim/scenario-rules.js', 'stagger: duration', 'apart: duration', '-faults.stagger'],
  ['transport/wire.js', "'weirgate-state'", "'weirgate-notice'", '-weirgate-state'],
];

it('fails on a change to any part of the public API, and shows it', () => {
  const root = mkdtempSync(join(tmpdir(), 'api-listing-'));
  onTestFinished(() => rmSync(root, { recursive: true }));
  for (const name of ['api', 'dist', 'scenarios', 'scripts', 'package.json', 'tsconfig.json'])
    cpSync(name, join(root, name), { recursive: true });
  symlinkSync(resolve('node_modules'), join(root, 'node_modules'), 'junction');
  for (const [file, before, after] of CHANGES) {
    const path = join(root, 'dist', file);
    writeFileSync(path, readFileSync(path, 'utf8').replace(before, after));
  }

  const script = 'scripts/check-api.mjs';
  const { status, stdout, stderr } = spawnSync(process.execPath, [script], { cwd: root, encoding: 'utf8' });
  expect({ status, stderr }).toEqual({ status: 1, stderr: '' });
  for (const [, , , shown] of CHANGES) expect(stdout).toContain(shown);
});
