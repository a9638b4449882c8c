import { afterEach, describe, expect, it, vi } from 'vitest';
import { createBreaker, createCluster, createThrottle } from '../src/index.js';

// A bare host:port is sent nothing until it is used for HTTP.
const nodes = ['127.0.0.1:1'];

afterEach(() => vi.unstubAllEnvs());

describe('createCluster', () => {
  it.each([
    [undefined, 'The options must be an object, but is undefined'],
    [{}, 'Option "nodes" is required'],
    [{ nodes: [] }, 'but is an empty list'],
    [{ nodes: [undefined] }, 'Option "nodes[0]" must be an address, or an object, but is undefined'],
    [{ nodes, timeout: 500 }, 'Option "timeout" is unknown. Did you mean "timeoutMs"?'],
    [{ nodes, throtle: {} }, 'Did you mean "throttle"?'],
    [{ nodes, constructor: 1 }, 'Option "constructor" is unknown'],
    [{ nodes, timeoutMs: '500' }, 'must be a number of milliseconds from 1 to 2147483647, but is "500"'],
    [{ nodes, timeoutMs: NaN }, 'but is NaN'],
    [{ nodes, timeoutMs: Infinity }, 'but is Infinity'],
    [{ nodes, maxWaiting: 1.5 }, 'must be a whole number from 0 to 1000000, but is 1.5'],
    [{ nodes, throttle: { k: 0.5 } }, 'Option "throttle.k" must be a number from 1 to 1000, but is 0.5'],
    [{ nodes, throttle: 2 }, 'Option "throttle" must be an object, or false, but is 2'],
    [{ nodes, recovery: { minNodes: 2 } }, 'Option "recovery.holdMs" is required'],
    [{ nodes, recovery: { holdMs: 2000 } }, 'Option "recovery.minNodes" is required'],
    [{ nodes, recovery: { minNodes: 0, holdMs: 2000 } }, 'Option "recovery.minNodes" must be'],
    [{ nodes, recovery: { minNodes: 2, holdMs: 0 } }, 'Option "recovery.holdMs" must be'],
    [{ nodes, recovery: { minNodes: 2, holdMs: 1, warm: 1 } }, 'Option "recovery.warm" is unknown'],
    [{ nodes, breaker: { openMs: 10, maxOpenMs: 5 } }, '"breaker.maxOpenMs" must be at least openMs (10), but is 5'],
    [{ nodes, breaker: { slowRate: 0.5 } }, 'Option "breaker.slowRate" needs slowMs'],
    [{ nodes, ramp: { steps: [0.5, 0.2] } }, 'Option "ramp.steps" must rise'],
    [{ nodes, ramp: { steps: [10, 20] } }, 'Option "ramp.steps[0]" must be a number above 0, up to 1, but is 10'],
    [{ nodes, heartbeat: { path: 'healthz' } }, 'Option "heartbeat.path" must be a path that starts with a slash'],
    [{ nodes, heartbeat: { path: '/a', service: 'b' } }, 'can have only one of path and service'],
    [{ nodes: ['redis://a'], heartbeat: { path: '/a' } }, 'needs HTTP nodes'],
    [{ nodes, tls: { ca: '/etc/ca.pem' } }, "Give the file's contents, not its path"],
    [{ nodes, tls: { key: '-----BEGIN x' } }, 'Option "tls" needs both cert and key'],
    [{ nodes, tls: { key: '-----BEGIN x', cert: '-----BEGIN x' } }, 'Option "tls" cannot be used'],
    [{ nodes, egressProxy: 'socks5://a:1' }, 'Option "egressProxy" must be an http:// or https:// URL'],
  ])('rejects %j', (options, message) => {
    expect(() => createCluster(options)).toThrow(message);
  });

  it("leaves the caller's options as they were, and takes undefined as not set", async () => {
    const options = Object.freeze({ nodes: Object.freeze([...nodes]), timeoutMs: undefined, retry: Object.freeze({}) });
    const cluster = createCluster(options);
    expect(await cluster.run(({ node }) => node)).toBe(nodes[0]);
    await cluster.close();
  });

  it('rejects a wrong option of a call without making it', async () => {
    const cluster = createCluster({ nodes });
    const work = vi.fn();
    await expect(cluster.run(work, { criticality: 'high' })).rejects.toThrow('one of critical-plus, critical');
    await expect(cluster.run(work, { timeout: 5 })).rejects.toThrow('Did you mean "timeoutMs"?');
    await expect(cluster.fetch('/', { timeoutMs: -1 })).rejects.toThrow('Option "timeoutMs" must be');
    expect(work).not.toHaveBeenCalled();
    expect(cluster.snapshot().calls).toBe(0);
    expect(() => cluster.on('unavailble', () => {})).toThrow(/one of .*node, list, unavailable/);
    await cluster.close();
  });

  it('rejects an observe-only variable that is neither on nor off', () => {
    vi.stubEnv('WEIRGATE_OBSERVE_ONLY', 'ture');
    expect(() => createCluster({ nodes })).toThrow(/WEIRGATE_OBSERVE_ONLY must be.*but is "ture"/);
  });
});

describe('the stand-alone policies', () => {
  it('reject wrong options', () => {
    expect(() => createBreaker({ failureRate: 50 })).toThrow('must be a number above 0, up to 1, or false, but is 50');
    expect(() => createBreaker({ trials: 0 })).toThrow('Option "trials" must be a whole number from 1');
    expect(() => createBreaker().hold('half-open')).toThrow('one of open, closed, auto');
    expect(() => createThrottle({ window: 1000 })).toThrow('Did you mean "windowMs"?');
  });
});
