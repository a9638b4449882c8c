import type { Agent } from 'node:https';
import type { CallTerms } from '../../cluster/call.js';
import { type CallLabels, LABEL_RULES } from '../../cluster/labels.js';
import type { Criticality } from '../../policy/criticality.js';
import { callback, flag, milliseconds, orFalse, section } from '../../config/options.js';
import { ClusterAgent } from '../../transport/http/client/agent.js';
import { type ClusterDispatcher, createDispatcher } from '../../transport/http/client/dispatcher.js';
import { createFetch, type FetchInput } from '../../transport/http/client/fetch.js';
import { HTTP_RULES } from '../../transport/http/client/options.js';
import { currentContext } from '../../runtime/context.js';
import type { Listenable } from '../../runtime/emitter.js';
import { ClusterEngine, type ClusterEvents, type ClusterSnapshot } from './engine.js';
import { HEARTBEAT_RULES } from './heartbeat.js';
import { HttpProtocol } from './http-protocol.js';
import { ENGINE_RULES, type EngineOptions, planCluster } from './plan.js';
import { type NodeWork, runOnCluster } from './run.js';
import { withComponent } from '../component.js';
import { CRITICALITY_RULE, type Fallback, orFallback, requireWork, RUN_RULES, type RunOptions } from '../work.js';
import { turn } from '../../runtime/timers.js';

export interface ClusterOptions<Default = never> extends EngineOptions {
  /** For `fetch` and `run`, where the call has no fallback of its own. By default, a call that fails rejects. */
  fallback?: Fallback<Default>;
}

export interface CallOptions<Result = never> extends RunOptions<Result>, CallLabels {
  /** The timeout of this call. At least 0 ms, which refuses the call as `expired`. By default, the cluster's. */
  timeoutMs?: number;
  /** The lowest is refused first. By default, that of the request being handled, or else `critical`. */
  criticality?: Criticality;
  /** Whether the call is safe to run twice. By default, HTTP's idempotent methods are and nothing else is. */
  idempotent?: boolean;
  /** Whether a call from a guarded handler takes its request's criticality, tenant and time left. Default `true`. */
  inherit?: boolean;
}

export interface Cluster<Default = never> extends Listenable<ClusterEvents> {
  /** As the global `fetch`, with a path for a URL. A handler's 500 is a `Response`. */
  readonly fetch: <Other = Default>(
    input: FetchInput,
    init?: RequestInit & CallOptions<Other>,
  ) => Promise<Response | Other>;
  /** Calls `work` with a node's address, for any protocol. */
  readonly run: <Result, Other = Default>(
    work: NodeWork<Result>,
    options?: CallOptions<Other>,
  ) => Promise<Result | Other>;
  /** For the global `fetch` and for undici, whose options for a request may hold `route`, `tenant` and `key`. */
  readonly dispatcher: ClusterDispatcher;
  /** For `node:http`, `node:https` and the clients that are built on them. A request's options may hold `route`, `tenant` and `affinityKey`. */
  readonly agent: Agent;
  /** Whether calls are finding no room, or over a tenth of the last two seconds' were refused or met a degrading node. */
  readonly pressed: boolean;
  /** Its counts and each node's state, as plain JSON. */
  snapshot(): ClusterSnapshot;
  /** Refuses new calls, lets pending ones end, and closes every connection. */
  close(): Promise<void>;
}

const OPTIONS = section<ClusterOptions<unknown>>(
  {
    ...ENGINE_RULES,
    heartbeat: orFalse(section(HEARTBEAT_RULES)),
    outcomeOf: callback(),
    fallback: callback(),
    ...HTTP_RULES,
  },
  ['nodes'],
);

const CALL_OPTIONS = section<CallOptions<unknown>>({
  ...RUN_RULES,
  timeoutMs: milliseconds(0),
  criticality: CRITICALITY_RULE,
  idempotent: flag,
  ...LABEL_RULES,
  inherit: flag,
});

const NO_OPTIONS: CallOptions = {};

function termsOf({ timeoutMs, criticality, idempotent, route, tenant, key, inherit }: CallOptions<unknown>): CallTerms {
  return {
    timeoutMs,
    criticality,
    idempotent,
    route,
    tenant,
    key,
    serves: inherit === false ? undefined : currentContext(),
  };
}

/** The calling side: balances calls over a service's nodes, and keeps them serving. */
export function createCluster<Default = never>(options: ClusterOptions<Default>): Cluster<Default> {
  const given = OPTIONS.read(options, []);
  const { name, outcomeOf } = given;
  const plan = planCluster(given);
  const protocol = new HttpProtocol(plan);
  const engine = new ClusterEngine(plan, protocol);
  const { control, events } = engine;
  const http = protocol.client;
  const fetchThrough = createFetch(http);
  const runner = { control, name, outcomeOf };
  const fallbackFor = <Other>(own?: Fallback<Other>): Fallback<Other> | undefined =>
    own ?? (given.fallback as Fallback<Other> | undefined);

  let agent: Agent | undefined;
  let closing: Promise<void> | undefined;
  // An HTTP call that was made just before reaches the control only once its body has been read. So closing waits a
  // turn, and the calls that come after it wait a turn too, to be refused.
  const close = (): Promise<void> =>
    (closing ??= turn()
      .then(() => engine.close())
      .then(() => protocol.close()));

  const cluster = events.addTo<Omit<Cluster<Default>, 'on' | 'off'>>({
    async fetch(input, init) {
      const { timeoutMs, criticality, idempotent, route, tenant, key, inherit, fallback } = init ?? NO_OPTIONS;
      const terms = termsOf(
        init
          ? CALL_OPTIONS.read({ timeoutMs, criticality, idempotent, route, tenant, key, inherit, fallback }, [])
          : NO_OPTIONS,
      );
      const signal = init?.signal ?? (input instanceof Request ? input.signal : undefined);
      if (closing !== undefined) await turn();
      return orFallback(fetchThrough(input, init, terms), fallbackFor(fallback), signal);
    },
    run(work, callOptions) {
      try {
        requireWork(work);
        if (callOptions !== undefined) CALL_OPTIONS.read(callOptions, []).signal?.throwIfAborted();
      } catch (error) {
        return Promise.reject(error as Error);
      }
      const terms = termsOf(callOptions ?? NO_OPTIONS);
      const { signal, fallback } = callOptions ?? NO_OPTIONS;
      const result =
        closing === undefined
          ? runOnCluster(runner, work, terms, signal)
          : turn().then(() => runOnCluster(runner, work, terms, signal));
      return orFallback(result, fallbackFor(fallback), signal);
    },
    dispatcher: createDispatcher(http, close),
    get agent() {
      return (agent ??= new ClusterAgent(http) as unknown as Agent);
    },
    get pressed() {
      return control.isPressed;
    },
    snapshot: () => engine.snapshot(),
    close,
  });
  return withComponent(cluster, engine.component);
}
