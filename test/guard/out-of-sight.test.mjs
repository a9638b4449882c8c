// Requests that go out of sight, on the simulated clock.
import { describe, expect, it } from 'vitest';
import { steppedPipeline } from './support/pipeline.mjs';

describe('a request whose caller has left', () => {
  /** Under a limit of one, on a route that takes 100 ms: whether the next request must wait for it. */
  function holdsItsPlace(close, afterMs) {
    const { clock, pipeline, arrive, start, answer, limit } = steppedPipeline();
    const first = start();
    clock.advance(100);
    answer(first);
    const orphan = start();
    limit().window.resize(1);
    clock.advance(10);
    orphan[close]();
    clock.advance(afterMs - 10);
    arrive();
    return pipeline.take() === undefined;
  }

  it('keeps its place for as long as such a request takes, if its end cannot be seen', () => {
    expect(holdsItsPlace('closeUnseen', 90)).toBe(true);
    expect(holdsItsPlace('closeUnseen', 600)).toBe(false);
  });

  it('keeps it for longer where the handler can be seen to run', () => {
    expect(holdsItsPlace('close', 600)).toBe(true);
  });
});
