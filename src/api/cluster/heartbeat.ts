/** A cluster's `heartbeat` option, and the prober that it asks for. */
import type { Prober, Pulse } from '../../cluster/nodes/heartbeats.js';
import type { Node } from '../../cluster/nodes/node.js';
import type { Address } from '../../config/address.js';
import { callback, milliseconds, OptionError, type Rules, text } from '../../config/options.js';
import { OutstandingProbes } from '../../policy/outstanding-probes.js';
import { askOverHttp } from '../../transport/http/client/heartbeat.js';
import type { Pools } from '../../transport/http/client/pools.js';
import { realClock } from '../../runtime/clock.js';
import { detached } from '../../runtime/context.js';
import { isOwnShortage } from '../../runtime/descriptors.js';
import { soon } from '../../runtime/timers.js';
import { LazyNodeContext, type NodeWork } from './run.js';
import { LazyContext, start } from '../work.js';
import { untraced } from '../../telemetry/records/tracing.js';

/** Set at most one of `path`, `service` and `check`. */
export interface HeartbeatOptions {
  /** The time between heartbeats. From 20 ms to an hour. Default 1000. */
  intervalMs?: number;
  /** A path from the root of each node's origin, which is always polled and must answer 2xx. By default, the guard's. */
  path?: string;
  /** The name that each node's guard must give. Any other address is left out. By default, any name or none will do. */
  service?: string;
  /** A heartbeat of your own, in any protocol. It fails by throwing or by returning `false`. By default, none. */
  check?: NodeWork<unknown>;
}

export const HEARTBEAT_RULES: Rules<HeartbeatOptions> = {
  intervalMs: milliseconds(20, 3_600_000),
  path: text('a path that starts with a slash and has no spaces', /^\/[\x21-\x7e]*$/),
  service: text(),
  check: callback(),
};

export function checkHeartbeat({ path, service, check }: HeartbeatOptions, addresses: readonly Address[]): void {
  const chosen = Object.entries({ path, service, check }).flatMap(([key, value]) => (value === undefined ? [] : key));
  if (chosen.length > 1) throw new OptionError(['heartbeat'], `can have only one of ${chosen.join(' and ')}`);
  const notHttp = addresses.find((address) => address.http === undefined);
  if (notHttp !== undefined && chosen[0] !== undefined && check === undefined) {
    throw new OptionError(['heartbeat', chosen[0]], `needs HTTP nodes, but ${notHttp.id} is none. Use heartbeat.check`);
  }
}

export function createProber(
  { intervalMs = 1000, path, service, check }: HeartbeatOptions,
  verifiesFirst: boolean,
  http: { readonly pools: Pools; readonly sendHeaders: boolean; isUsed(): boolean },
): Prober {
  const timing = {
    intervalMs,
    isAlwaysDue: (path ?? service ?? check) !== undefined,
    verifiesFirst,
  };
  if (check !== undefined) return { ...timing, canAsk: () => true, ask: (node, done) => askUser(check, node, done) };
  return {
    ...timing,
    // A bare host:port may be a database, which must not be sent HTTP.
    canAsk: ({ address }) =>
      address.http !== undefined && (address.http.hasScheme || timing.isAlwaysDue || http.isUsed()),
    ask: (node, done) => askOverHttp(http.pools, node, { path, service, sendHeaders: http.sendHeaders }, done),
  };
}

/** Short, since a heartbeat earns a node only a trial, in which real calls judge it. */
const MAX_BLOCKED_MS = 20_000;

const outstandingChecks = new WeakMap<Node, OutstandingProbes>();

function askUser(check: NodeWork<unknown>, node: Node, done: (pulse: Pulse) => void): () => void {
  const outstanding = outstandingChecks.get(node) ?? new OutstandingProbes(MAX_BLOCKED_MS);
  outstandingChecks.set(node, outstanding);
  const now = realClock.now();
  const release = outstanding.admit(now);
  let isGivenUp = false;
  if (release === undefined) {
    // Until then, the node stays as silent as the checks that still hang on it.
    if (outstanding.isGivenUp(now)) soon(() => isGivenUp || done('ready'));
    return () => void (isGivenUp = true);
  }
  const context = new LazyNodeContext(node);
  const settle = (pulse: Pulse): void => {
    release();
    if (isGivenUp) return;
    outstanding.noteResult(pulse === 'ready');
    done(pulse);
  };
  // A call that finds no node can bring a heartbeat forward, and its request must not lend that a deadline.
  detached(() => untraced(() => start(check, context))).then(
    (result) => settle(result === false ? 'unready' : 'ready'),
    (error: unknown) => settle(isOwnShortage(error) ? 'unasked' : 'unready'),
  );
  return () => {
    isGivenUp = true;
    outstanding.noteResult(false);
    LazyContext.abort(context, new Error('The heartbeat was given up'));
  };
}
