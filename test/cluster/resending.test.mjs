import { describe, expect, it } from 'vitest';
import { attemptsOn, FakeCluster } from '../support/fake-cluster.mjs';

function callAnswered(outcomes, terms, options = { nodes: 5 }) {
  const cluster = new FakeCluster(options);
  cluster.backend = (_, call) => [outcomes[call.attempts.length - 1] ?? 'success', 1];
  const call = cluster.call(terms);
  cluster.clock.advance(100);
  return call;
}

describe('what is sent again', () => {
  it.each([
    ['success', 1, 1],
    ['failure', 1, 2],
    ['overloaded', 2, 2],
    ['over-quota', 1, 1],
    ['degraded', 1, 1],
    ['tripped', 2, 2],
    ['draining', 2, 2],
    ['unsent', 2, 2],
    ['cancelled', 1, 1],
  ])('after %s: %d attempts, or %d if idempotent', (outcome, unsafe, idempotent) => {
    expect(callAnswered([outcome], {}).attempts).toHaveLength(unsafe);
    expect(callAnswered([outcome], { idempotent: true }).attempts).toHaveLength(idempotent);
    expect(callAnswered([outcome], { idempotent: true }, { retry: false }).attempts).toHaveLength(1);
  });

  it('makes three attempts at most, apart from unsent ones, each on another node', () => {
    const call = callAnswered(['unsent', 'overloaded', 'unsent', 'draining', 'overloaded'], {}, { nodes: 6 });
    expect(new Set(call.attempts.map(({ node }) => node)).size).toBe(5);
    expect(call.ending).toBe('refused:overloaded');
  });

  it('tries each node once when none can be reached', () => {
    const call = callAnswered(['unsent', 'unsent', 'unsent', 'unsent'], {}, { nodes: 3 });
    expect(call.attempts).toHaveLength(3);
    expect(call.ending).toBe('refused:unavailable');
  });

  it('gives the result of the attempt that ran when later ones are refused', () => {
    expect(callAnswered(['failure', 'overloaded', 'draining'], { idempotent: true }).ending).toBe('failure');
  });

  it('needs no budget for a node that is leaving or was never reached', () => {
    const options = { nodes: 3, retry: { ratio: 0, minPerSecond: 0 } };
    expect(callAnswered(['draining', 'unsent'], {}, options).ending).toBe('success');
    expect(callAnswered(['overloaded'], {}, options).ending).toBe('refused:overloaded');
  });
});

describe('Retry-After', () => {
  function refusedFor(retryAfterMs, nodes) {
    const cluster = new FakeCluster({ nodes, timeoutMs: 5000, windows: false });
    const call = cluster.call();
    call.attempts[0].answer('overloaded', { retryAfterMs });
    const other = cluster.call();
    cluster.clock.advance(1500);
    return { call, other };
  }

  it("delays only that call's next attempt on that node", () => {
    const { call, other } = refusedFor(1000, 1);
    expect(call.attempts.map(({ at }) => at)).toEqual([0, 1000]);
    expect(other.attempts[0].at).toBe(0);
    expect(refusedFor(1000, 2).call.attempts.map(({ at }) => at)).toEqual([0, 0]);
  });

  it('ends the call at once when it reaches past the deadline', () => {
    expect(refusedFor(5000, 1).call).toMatchObject({ ending: 'refused:overloaded', endedAt: 0 });
  });
});

describe('a backend that refuses nearly everything', () => {
  function attemptsPerCall(retry) {
    const cluster = new FakeCluster({ nodes: 5, throttle: false, windows: false, retry });
    let attempts = 0;
    cluster.backend = () => [++attempts % 100 === 0 ? 'success' : 'overloaded', 1];
    const calls = cluster.load(1000, 30_000);
    return attemptsOn(calls) / calls.length;
  }

  it('gets just under three times the load with no budget to speak of', () => {
    expect(attemptsPerCall({ ratio: 10 })).toBeCloseTo(2.97, 1);
  });

  it('gets 1.1 times the load with the default budget', () => {
    expect(attemptsPerCall({})).toBeCloseTo(1.1, 2);
  });
});
