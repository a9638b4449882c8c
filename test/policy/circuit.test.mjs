// The numbers are those of resilience4j's and Sentinel's own tests.
import { describe, expect, it } from 'vitest';
import { resolveBackoff } from '../../src/policy/breaker/backoff.js';
import { Circuit } from '../../src/policy/breaker/circuit.js';
import { resolveTrip } from '../../src/policy/breaker/trip-rule.js';

const COMMON = { windowMs: 20_000, minCalls: 5, failureRate: 0.5, slowRate: 0.5, slowMs: 4000, openMs: 5000 };

function breaker({ trials = 4, openMs, growth = 1, ...trip } = COMMON) {
  const events = [];
  const settings = {
    trip: resolveTrip(trip, []),
    backoff: resolveBackoff({ openMs, growth }, { openMs: 1, maxOpenMs: 60_000 }, []),
    trials,
    trialPatienceMs: 10_000,
  };
  const circuit = new Circuit(settings, (event) => events.push(event));
  return {
    circuit,
    events,
    now: 0,
    get state() {
      return circuit.state(this.now);
    },
    acquire() {
      return circuit.acquire(this.now);
    },
    settle(permit, result, latencyMs = 0) {
      circuit.settle(permit, result, latencyMs, this.now);
    },
    /** Returns the state after each call, or `refused`. */
    calls(...results) {
      return results.map((each) => {
        const permit = this.acquire();
        if (permit === undefined) return 'refused';
        this.settle(permit, ...(typeof each === 'number' ? ['success', each] : [each]));
        return this.state;
      });
    },
  };
}

const times = (count, value) => Array.from({ length: count }, () => value);

function halfOpen(options) {
  const b = breaker(options);
  b.calls(...times(5, 'failure'));
  b.now += 6000;
  return b;
}

describe('closed', () => {
  it('waits for the minimum of calls, and then even a success can open it', () => {
    const b = breaker();
    expect(b.calls('failure', 'failure', 'failure', 'success', 'success')).toEqual([...times(4, 'closed'), 'open']);
    expect(b.calls('success')).toEqual(['refused']);
    expect(b.circuit.tally(0)).toEqual({ calls: 5, failures: 3, slow: 0 });
    expect(b.events).toEqual([
      { from: 'closed', to: 'open', cause: 'failure-rate', openMs: 5000, evidence: { calls: 5, failures: 3, slow: 0 } },
    ]);
  });

  it('opens at exactly the threshold', () => {
    const b = breaker();
    const states = [...times(3, 'success'), ...times(3, 'failure')].flatMap((result) => {
      b.now += 1000;
      return b.calls(result);
    });
    expect(states).toEqual([...times(5, 'closed'), 'open']);
  });

  it('opens on slow successes', () => {
    const b = breaker();
    expect(b.calls(5000, 5000, 1000, 1000, 5000)).toEqual([...times(4, 'closed'), 'open']);
    expect(b.circuit.tally(0)).toEqual({ calls: 5, failures: 0, slow: 3 });
    expect(b.events[0].cause).toBe('slow-rate');
  });

  it('can open on a rate of 100%', () => {
    const b = breaker({ slowMs: 10, slowRate: 1, minCalls: 3, openMs: 5000 });
    expect(b.calls(20, 20, 20, 1)).toEqual(['closed', 'closed', 'open', 'refused']);
    b.now = 1000;
    expect(b.acquire()).toBeUndefined();
    b.now = 5000;
    expect(b.acquire()).toBeDefined();
  });

  it('opens on failures in a row that are too far apart for the window', () => {
    const b = breaker({ consecutiveFailures: 3, openMs: 5000 });
    const states = ['failure', 'failure', 'success', 'failure', 'failure', 'failure'].flatMap((result) => {
      b.now += 60_000;
      return b.calls(result);
    });
    expect(states).toEqual([...times(5, 'closed'), 'open']);
    expect(b.events[0].cause).toBe('consecutive-failures');
  });

  it('forgets results that have left the window', () => {
    const b = breaker();
    b.calls(...times(4, 'failure'));
    b.now = 20_000;
    expect(b.calls('failure', 'success', 'success', 'success', 'success')).toEqual(times(5, 'closed'));
  });
});

describe('open', () => {
  it('lasts its time, and longer after a relapse', () => {
    const b = breaker({ ...COMMON, growth: 1.5 });
    b.calls(...times(5, 'failure'));
    b.now = 3000;
    expect(b.acquire()).toBeUndefined();
    b.now = 6000;
    expect(b.state).toBe('half-open');
    expect(b.circuit.tally(b.now)).toEqual({ calls: 0, failures: 0, slow: 0 });
    expect(b.calls(...times(4, 'failure')).at(-1)).toBe('open');
    b.now += 6000;
    expect(b.acquire()).toBeUndefined();
    b.now += 5000;
    expect(b.acquire()).toBeDefined();
  });

  it('ignores the results of calls from before it opened', () => {
    const b = breaker();
    const [first, second] = [b.acquire(), b.acquire()];
    b.calls(...times(5, 'failure'));
    b.now = 4000;
    b.settle(first, 'success');
    expect(b.state).toBe('open');
    b.now = 5000;
    expect(b.state).toBe('half-open');
    b.settle(second, 'failure');
    expect(b.circuit.tally(b.now).calls).toBe(0);
  });
});

describe('half-open', () => {
  it('has a few permits, and an ignored result hands one back', () => {
    const b = halfOpen();
    const permits = times(5).map(() => b.acquire());
    expect(permits.map(Boolean)).toEqual([true, true, true, true, false]);
    b.settle(permits[0], 'ignored');
    expect([b.acquire(), b.acquire()].map(Boolean)).toEqual([true, false]);
    expect(b.circuit.tally(b.now).calls).toBe(0);
  });

  it.each([
    [['failure', 'failure', 'failure', 'success'], 'open'],
    [[5000, 5000, 5000, 1000], 'open'],
    [['failure', 'success', 'success', 'success'], 'closed'],
  ])('judges %j together: %s', (results, verdict) => {
    const b = halfOpen();
    expect(b.calls(...results)).toEqual([...times(3, 'half-open'), verdict]);
    if (verdict === 'closed') expect(b.circuit.tally(b.now)).toEqual({ calls: 0, failures: 0, slow: 0 });
  });

  it('can be decided by a single trial', () => {
    const b = breaker({ failureRate: 0.2, minCalls: 1, windowMs: 20_000, openMs: 10_000, trials: 1 });
    expect(b.calls('success', 'failure')).toEqual(['closed', 'open']);
    b.now = 5000;
    expect(b.calls('success')).toEqual(['refused']);
    b.now = 10_000;
    expect(b.calls('failure')).toEqual(['open']);
    b.now = 20_000;
    expect(b.calls(...times(7, 'success'), 'failure')).toEqual(times(8, 'closed'));
  });

  it('gives the places of trials that never settle to new ones', () => {
    const b = halfOpen();
    for (let i = 0; i < 4; i++) b.acquire();
    b.now += 9999;
    expect(b.acquire()).toBeUndefined();
    b.now += 1;
    expect(b.calls(...times(4, 'success')).at(-1)).toBe('closed');
  });
});

describe('held', () => {
  it('stays open however long, and stays closed whatever fails, until released', () => {
    const b = breaker();
    b.circuit.hold('open');
    b.now = 1e9;
    expect(b.calls('success')).toEqual(['refused']);
    b.circuit.hold('closed');
    expect(b.calls(...times(20, 'failure'))).toEqual(times(20, 'closed'));
    b.circuit.hold('auto');
    expect(b.calls(...times(5, 'failure'))).toEqual([...times(4, 'closed'), 'open']);
  });
});
