// Files take turns in one process, so each must leave it as it was. This runs anew for each.
import assert from 'node:assert/strict';
import { afterAll, vi } from 'vitest';
import { until } from './wait.mjs';
import { warnings } from './warnings.mjs';

afterAll(async () => {
  vi.useRealTimers().unstubAllEnvs();
  assert.deepEqual(warnings.splice(0), []);
  await until(() => !process.getActiveResourcesInfo().some((kind) => kind.startsWith('TCP')), 8000);
});
