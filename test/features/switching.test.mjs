import { describe, expect, it, onTestFinished, vi } from 'vitest';
import { rig } from './support/rig.mjs';

function threeFeatures(options) {
  const world = rig(options);
  const high = world.feature('high', { criticality: 'critical' });
  const first = world.feature('first', { routes: 'POST /reviews' });
  world.feature('second');
  return Object.assign(world, { high, first });
}

function press(world, ms) {
  world.isPressed = true;
  world.clock.advance(ms);
  world.isPressed = false;
}

describe('under pressure', () => {
  it('starts no timer until a feature is declared, and leaves none once stopped', () => {
    const { clock, gate, feature, refusalOf } = rig();
    expect([refusalOf('GET', '/'), clock.pendingTimers]).toEqual([undefined, 0]);
    feature('a');
    expect(clock.pendingTimers).toBe(1);
    gate.stop();
    expect(clock.pendingTimers).toBe(0);
    refusalOf('GET', '/');
    expect(clock.pendingTimers).toBe(1);
  });

  it('goes off by value, then declaration, and returns in reverse after a quiet spell', () => {
    const world = threeFeatures();
    press(world, 1000);
    expect(world.gate.notice).toBe('degraded');
    world.clock.advance(20_000);
    expect(world.events.map(({ at, name, enabled }) => [at, name, enabled])).toEqual([
      [50, 'first', false],
      [300, 'second', false],
      [500, 'high', false],
      [6000, 'high', true],
      [8000, 'second', true],
      [10_000, 'first', true],
    ]);
    expect(world.gate.notice).toBeUndefined();
  });

  it.each([1, 2, 7, 200])('gets through %i features in about half a second', (count) => {
    const world = rig();
    for (let index = 0; index < count; index++) world.feature(`f${index}`);
    press(world, 550);
    expect(world.off()).toHaveLength(count);
  });

  it('stops descending when the pressure goes', () => {
    const world = threeFeatures();
    press(world, 200);
    world.clock.advance(2000);
    expect(world.off()).toEqual(['first']);
  });

  it('waits longer each time a return brings the pressure back, and forgives in the end', () => {
    const world = rig();
    const costly = world.feature('costly');
    while (world.events.length < 12) {
      world.isPressed = costly.enabled;
      world.clock.advance(50);
    }
    world.clock.advance(61_000);
    press(world, 50);
    world.clock.advance(6000);
    const spells = world.events.flatMap(({ at, enabled }, index) => (enabled ? at - world.events[index - 1].at : []));
    expect(spells).toEqual([5000, 10_000, 20_000, 40_000, 60_000, 60_000, 5000]);
  });

  it('refuses only the routes of a feature that is off', () => {
    const world = threeFeatures();
    expect(world.refusalOf('POST', '/reviews')).toBeUndefined();
    press(world, 50);
    expect(world.refusalOf('POST', '/reviews')).toEqual({ reason: 'degraded', retryAfterMs: 5000 });
    expect(world.refusalOf('GET', '/reviews')).toBeUndefined();
  });

  it('only shows what would be off in observe-only mode, where holds still apply', () => {
    const world = threeFeatures({ observeOnly: true });
    press(world, 600);
    expect(world.gate.snapshot().features[1]).toEqual({
      name: 'first',
      criticality: 'sheddable',
      enabled: true,
      hold: 'auto',
      causes: ['pressure'],
    });
    expect(world.refusalOf('POST', '/reviews').reason).toBe('degraded');
    world.high.hold('off');
    expect(world.off()).toEqual(['high']);
  });
});

describe('holds', () => {
  it('keeps a feature on without holding up the others, and in its place when released', () => {
    const world = threeFeatures();
    world.first.hold('on');
    press(world, 300);
    expect(world.off()).toEqual(['high', 'second']);
    world.first.hold('auto');
    expect(world.first.enabled).toBe(false);
  });

  it('expires, is replaced by a later hold, and tells callers of no distress', () => {
    const { first, clock, gate, refusalOf } = threeFeatures();
    first.hold('off', { forMs: 30_000 });
    expect([refusalOf('POST', '/reviews').retryAfterMs, gate.notice]).toEqual([30_000, undefined]);
    clock.advance(29_950);
    expect(first.enabled).toBe(false);
    clock.advance(50);
    expect(first.enabled).toBe(true);
    first.hold('off', { forMs: 100 });
    first.hold('off');
    clock.advance(1000);
    expect(refusalOf('POST', '/reviews').retryAfterMs).toBe(60_000);
  });
});

describe('named signals', () => {
  it('follows the latency of some routes, and not one slow answer', () => {
    const { feature, gate, clock } = rig();
    const writes = feature('writes', { offWhen: { routes: 'GET *', latencyMs: 200 } });
    const answer = (method, latencyMs, count) => {
      for (let each = 0; each < count; each++) gate.noteResult({ method, path: '/' }, false, latencyMs, clock.now());
      clock.advance(50);
      return writes.enabled;
    };
    expect([
      answer('POST', 900, 50),
      answer('GET', 900, 1),
      answer('GET', 10, 90),
      answer('GET', 900, 9),
    ]).not.toContain(false);
    expect(answer('GET', 900, 1)).toBe(false);
    clock.advance(7100);
    expect(writes.enabled).toBe(true);
  });

  it('orders the features that share a signal, and leaves them out of the pressure', () => {
    const world = rig();
    world.feature('high', { criticality: 'critical', offWhen: { dependency: 'database' } });
    world.feature('low', { offWhen: { dependency: 'database' } });
    press(world, 1000);
    expect(world.off()).toEqual([]);
    world.up.database = false;
    world.clock.advance(50);
    expect(world.off()).toEqual(['low']);
    world.clock.advance(450);
    expect(world.off()).toEqual(['high', 'low']);
  });

  it('is off while any of its signals has it off', () => {
    const world = rig();
    let depth = 200;
    const feature = world.feature('a', { offWhen: ['pressure', () => depth > 100] });
    press(world, 50);
    expect(world.events.at(-1).causes).toEqual(['pressure', 'predicate']);
    world.clock.advance(10_000);
    expect(feature.enabled).toBe(false);
    depth = 0;
    world.clock.advance(5000);
    expect(feature.enabled).toBe(true);
  });

  it("follows a cluster without passing its trouble on to this server's callers", () => {
    const { feature, clock, gate } = rig();
    const cluster = { pressed: true };
    const shipping = feature('shipping', { offWhen: cluster });
    clock.advance(50);
    expect([shipping.enabled, gate.notice]).toEqual([false, undefined]);
    cluster.pressed = false;
    clock.advance(5000);
    expect(shipping.enabled).toBe(true);
  });

  it('passes over a predicate that throws or answers late, and reports each once', () => {
    const warnings = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
    onTestFinished(() => warnings.mockRestore());
    const world = rig();
    world.feature('throws', { offWhen: () => JSON.parse('{') });
    world.feature('rejects', { offWhen: () => Promise.reject(new Error('late')) });
    world.feature('sound');
    press(world, 1000);
    expect(world.off()).toEqual(['sound']);
    expect(warnings).toHaveBeenCalledTimes(2);
  });
});

describe('a feature', () => {
  it('runs the work or the stand-in, and passes errors on', async () => {
    const { run, hold } = rig().feature('a');
    expect(
      await run(
        () => 1,
        () => 2,
      ),
    ).toBe(1);
    await expect(
      run(
        () => JSON.parse('{'),
        () => 2,
      ),
    ).rejects.toThrow(SyntaxError);
    await expect(run(() => 1, [])).rejects.toThrow('must be a function');
    hold('off');
    expect([
      await run(
        () => 1,
        () => 2,
      ),
      await run(() => 1),
    ]).toEqual([2, undefined]);
  });

  it.each([
    ['', {}, 'Option "name" must be'],
    ['taken', {}, 'already has a feature named "taken"'],
    ['a', { route: '/a' }, 'Did you mean "routes"?'],
    ['a', { offWhen: 'presure' }, 'Option "offWhen" must be "pressure"'],
    ['a', { offWhen: { dependency: 'cache' } }, 'dependencies, but names "cache"'],
    ['a', { offWhen: [{ routes: '/a' }] }, 'Option "offWhen[0].latencyMs" is required'],
    ['a', { quietMs: 0 }, 'from 50 to 3600000, but is 0'],
  ])('rejects %j with %j', (name, options, message) => {
    const { feature, gate } = rig();
    feature('taken');
    expect(() => feature(name, options)).toThrow(message);
    expect(gate.snapshot().features).toHaveLength(1);
  });

  it('rejects a wrong hold, and features without end', () => {
    const { feature } = rig();
    expect(() => feature('a').hold(false)).toThrow('one of off, on, auto');
    for (let index = 1; index < 1000; index++) feature(`f${index}`);
    expect(() => feature('more')).toThrow('up to 1000 features');
  });
});
