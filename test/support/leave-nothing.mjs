// Files take turns in one process, so each must leave it as it found it. This runs anew for each.
import assert from 'node:assert/strict';
import { afterAll, vi } from 'vitest';
import { until } from './wait.mjs';
import { warnings } from './warnings.mjs';

const sockets = () => process.getActiveResourcesInfo().filter((kind) => kind.startsWith('TCP'));
/** An earlier file has already failed for these. */
const inherited = sockets().length;

afterAll(async () => {
  vi.useRealTimers().unstubAllEnvs();
  assert.deepEqual(warnings.splice(0), []);
  await until(() => sockets().length <= inherited, 20_000).catch(() => assert.fail(`Left open: ${sockets().join()}`));
});
