import { expect, it } from 'vitest';
import { Traffic } from '../../src/admin/traffic.js';
import { watch } from '../../src/admin/watched.js';
import { createBreaker } from '../../src/index.js';
import { SimulatedClock } from '../../src/sim/clock.js';

it('keeps the last 600 samples of a part', async () => {
  const [clock, breaker] = [new SimulatedClock(), createBreaker()];
  const watched = watch({ breaker });
  const traffic = new Traffic(watched, clock);
  clock.advanceTo(1_500_000);
  await breaker.run(() => 'ok');
  clock.advanceTo(1_503_000);
  const samples = traffic.of(watched()[0]);
  expect(samples).toHaveLength(600);
  expect(samples.findIndex(({ served }) => served > 0)).toBeGreaterThan(590);
});
