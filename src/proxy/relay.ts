/** One request's way from a listener's guard to a cluster, and the proxy's own answer when no node gives one. */
import type { IncomingMessage } from 'node:http';
import { type Criticality, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../policy/errors.js';
import type { AdmissionSettings } from '../guard/admission.js';
import type { Drain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import type { Permit } from '../guard/request.js';
import { cutShort, discardRest, forward, type Passage } from '../transport/http/forward/forward.js';
import type { AttemptWatcher } from '../transport/http/client/request.js';
import { answerPlainly } from '../transport/http/server/answers.js';
import { pathOf } from '../transport/http/server/classify.js';
import type { Application } from '../transport/http/server/guarded.js';
import type { Reply, WireRefusal } from '../transport/http/server/reply.js';
import { isCallersMistake } from '../transport/http/client/transfer.js';
import type { DispatchOptions, Handler } from '../transport/http/client/undici.js';
import { realClock } from '../runtime/clock.js';
import { CRITICALITY } from '../transport/wire.js';
import { answerWithFallback } from './fallback.js';
import { forwardsLeft, hasMalformedHost, hasSeveralHosts, headersForNode } from './headers.js';
import { messageOf } from '../text/printable.js';
import type { Log } from './log.js';
import type { ListenerPlan } from './plan.js';
import type { Matched, ProxyRoute, Router } from './router.js';
import type { Upstream } from './upstream.js';

/** Its plan may change while a request waits. */
export interface RelayHost {
  readonly plan: ListenerPlan;
  readonly upstreams: ReadonlyMap<string, Upstream>;
  readonly log: Log;
  readonly drain: Drain;
  readonly core: { readonly pipeline: { readonly settings: AdmissionSettings } };
  /** The clients' addresses that have a large upload under way. */
  readonly uploaders: Set<string | undefined>;
}

const OVERLOADED: WireRefusal = { reason: 'overloaded', retryAfterMs: 1000 };
const UNAVAILABLE: WireRefusal = { reason: 'unavailable', retryAfterMs: 1000 };
/** A node's `draining` or `tripped` is not passed on as such: the caller would take it to be about the proxy. */
const ON_THE_WIRE: Partial<Record<RefusalReason, WireRefusal>> = {
  throttled: OVERLOADED,
  busy: OVERLOADED,
  'queue-full': OVERLOADED,
  overloaded: OVERLOADED,
  degraded: { reason: 'degraded', retryAfterMs: 1000 },
  expired: { reason: 'expired' },
};
const PARENT_SEGMENT = /([/\\]|%2f)\.\.($|[/\\;]|%2f)/i;
/** A client that hangs up sooner than this never meant to wait for an answer. */
const MIN_PATIENCE_MS = 50;
/** Each holds a connection, to an application that may be frozen. */
const MAX_ORPHANS = 100;
const MAX_LOGGED_PATH = 200;

export class Relay implements Application, Passage, AttemptWatcher {
  readonly via = 'weirgate';
  readonly #host: RelayHost;
  readonly #request: IncomingMessage;
  readonly #awaitsContinue: boolean;
  readonly #upgradeHead: Buffer | undefined;
  #lastMatch: { readonly router: Router; readonly claim: unknown; readonly matched: Matched } | undefined;
  // These are set by `handle`.
  #reply!: Reply;
  #permit!: Permit;
  #route!: ProxyRoute;
  #upstream!: Upstream;
  /** What the wait in the listener's queue has left of the timeout. */
  #timeLeftMs = 0;
  /** And of the listener's `maxWaitMs`, which covers the wait in the cluster too. */
  #waitLeftMs: number | undefined;
  #isUnsent = false;

  constructor(host: RelayHost, request: IncomingMessage, awaitsContinue: boolean, upgradeHead: Buffer | undefined) {
    this.#host = host;
    this.#request = request;
    this.#awaitsContinue = awaitsContinue;
    this.#upgradeHead = upgradeHead;
  }

  /** A request is matched once. It is matched again after a reload, or once a claim that it may not make is gone. */
  get #matched(): Matched {
    const { router } = this.#host.plan;
    const claim = this.#request.headers[CRITICALITY];
    if (router !== this.#lastMatch?.router || claim !== this.#lastMatch.claim)
      this.#lastMatch = { router, claim, matched: router.match(this.#request) };
    return this.#lastMatch.matched;
  }

  get criticality(): Criticality | undefined {
    return this.#matched.criticality;
  }

  get timeoutMs(): number {
    const { route } = this.#matched;
    return typeof route === 'object' ? this.#timeoutMsOf(route) : Infinity;
  }

  turnDown(reply: Reply, refusal: Refusal): void {
    const { route } = this.#matched;
    discardRest(this.#request);
    if (typeof route !== 'object' || route.fallback === undefined) return reply.refuse(refusal);
    if (refusal.reason === 'tripped') reply.excuse = 'tripped';
    answerWithFallback(reply, route.fallback);
  }

  handle(reply: Reply, permit: Permit): void {
    this.#reply = reply;
    this.#permit = permit;
    const request = this.#request;
    const coding = request.headers['transfer-encoding'];
    if (!request.url!.startsWith('/')) return this.#reject(400, 'the target must be a path');
    if (hasSeveralHosts(request)) return this.#reject(400, 'more than one Host');
    if (hasMalformedHost(request)) return this.#reject(400, 'the Host is malformed');
    // RFC 9112, section 6.1: whatever stands in front of us may have seen another end of this request.
    if (coding !== undefined && request.httpVersionMinor === 0) {
      reply.response.shouldKeepAlive = false;
      return this.#reject(400, 'HTTP/1.0 has no transfer codings');
    }
    if (forwardsLeft(request) === 0)
      return this.#reject(request.method === 'OPTIONS' ? 200 : 501, 'this is the last hop');
    // Node takes off only the chunks, and the node would not be told of the other codings.
    if (coding !== undefined && coding.toLowerCase() !== 'chunked') return this.#reject(501, 'unknown transfer coding');
    const { route } = this.#matched;
    if (route === undefined) return this.#reject(404, 'no route');
    if (route === 'ambiguous') return this.#reject(400, 'the path is ambiguous');
    const upstream = this.#host.upstreams.get(route.cluster)!;
    if (upstream.http.hasBasePath && PARENT_SEGMENT.test(pathOf(request)))
      return this.#reject(400, 'the path is ambiguous');

    this.#route = route;
    this.#upstream = upstream;
    const waitedMs = realClock.now() - permit.arrivedAt;
    const { maxWaitMs, observeOnly } = this.#host.core.pipeline.settings;
    this.#timeLeftMs = Math.max(1, this.#timeoutMsOf(route) - waitedMs);
    if (maxWaitMs !== undefined && !observeOnly) this.#waitLeftMs = maxWaitMs - waitedMs;
    const { response } = reply;
    if (!request.complete) {
      // Its call may begin only when its body has come, and a reload must not close the cluster before then.
      upstream.hold();
      response.once('close', upstream.release);
      // A node may answer before it has read the body.
      reply.outlastUpload();
    }
    if (this.#awaitsContinue) response.writeContinue();
    this.#isUnsent = true;
    forward(request, response, this, this.#upgradeHead);
  }

  dispatch(options: DispatchOptions & { headers: string[] }, handler: Handler): void {
    const { idempotent, keyOf } = this.#route;
    const { http, preserveHost } = this.#upstream;
    options.headers = headersForNode(options.headers, this.#request, this.#host.plan);
    if (preserveHost) options.hostHeader = this.#request.headers.host;
    // To claim the default would cap a route that the node itself holds to be more critical.
    const { criticality, tenant, deadline: trusted } = this.#permit.context;
    const deadline = this.#permit.callersDeadline;
    const isStated = criticality !== DEFAULT_CRITICALITY || CRITICALITY in this.#request.headers;
    const serves = {
      criticality: isStated ? criticality : undefined,
      tenant,
      deadline,
      hidesDeadline: deadline !== trusted,
      hearsQuota: true,
      isAnswered: false,
      isClosed: false,
    };
    http.dispatch(options, handler, {
      timeoutMs: this.#timeLeftMs,
      maxWaitMs: this.#waitLeftMs,
      idempotent,
      key: keyOf?.(this.#request),
      serves,
      watcher: this,
      client: this.#request.socket,
    });
  }

  /** If its client has left, the node may still be at work, and we will not hear when it is done. */
  onOver(): void {
    this.#permit.closeUnseen();
  }

  /** A client that has given up waiting for room on a node is shed, since the others that wait are still there. */
  isPassingOn(): boolean {
    if (!this.#isUnsent) return false;
    const hasGivenUp = realClock.now() - this.#permit.arrivedAt >= MIN_PATIENCE_MS && !this.#permit.isWithoutCaller;
    return !hasGivenUp || !this.#upstream.isPressed;
  }

  onSent(): void {
    this.#isUnsent = false;
    this.#reply.connection.hangUp.reconsider();
  }

  /** An application is stopped after the drain, so that must wait for its handlers, whatever became of their clients. */
  awaitOrphan(giveUp: () => void): (() => void) | undefined {
    const { plan, drain } = this.#host;
    return plan.role === 'inbound' && drain.awaited < MAX_ORPHANS ? drain.awaitOrphan(giveUp) : undefined;
  }

  /** An application with a thread for each request gives one to each upload, however slow. A client gets one for free. */
  mustReadAhead(): boolean {
    const { uploaders } = this.#host;
    const { remoteAddress } = this.#request.socket;
    if (uploaders.has(remoteAddress)) return true;
    uploaders.add(remoteAddress);
    this.#reply.response.once('close', () => uploaders.delete(remoteAddress));
    return false;
  }

  onError(error: Error): void {
    const { response } = this.#reply;
    if (this.#request.socket.destroyed) return this.#permit.settle('ignored');
    if (response.headersSent) {
      this.#log('broken-body', 'was cut short', error);
      return cutShort(response);
    }
    if (error instanceof RefusedError) this.#onRefused(error);
    else if (error instanceof TimeoutError) this.#onTimeout(error);
    else if (isCallersMistake(error)) return this.#reject(400, 'the request cannot be passed on');
    else this.#fail(502, 'the node gave no valid answer', error);
    discardRest(this.#request);
  }

  #timeoutMsOf({ timeoutMs, cluster }: ProxyRoute): number {
    return timeoutMs ?? this.#host.upstreams.get(cluster)!.timeoutMs;
  }

  #onRefused(error: RefusedError): void {
    const reply = this.#reply;
    const refusal = ON_THE_WIRE[error.reason] ?? UNAVAILABLE;
    const wasHasty =
      error.reason === 'busy' && this.#permit.callersDeadline < this.#permit.arrivedAt + this.#timeLeftMs;
    if (refusal.reason === 'expired' || wasHasty) this.#permit.settle('ignored');
    else if (refusal === OVERLOADED) this.#permit.settle('overloaded');
    // With its application gone this address is of no use, and callers should hear so before their next heartbeat.
    if (refusal === UNAVAILABLE && this.#host.plan.role === 'inbound') reply.excuse = 'tripped';
    this.#log('refused', 'was refused', error);
    if (this.#route.fallback === undefined) reply.refuse(refusal);
    else answerWithFallback(reply, this.#route.fallback);
  }

  #onTimeout(error: TimeoutError): void {
    // The client's own deadline was the shorter, and one client's haste must not count against the server.
    if (Math.round(error.timeoutMs) < Math.round(this.#timeLeftMs)) this.#permit.settle('ignored');
    this.#fail(504, 'no answer in time', error);
  }

  #fail(status: 502 | 504, words: string, error: Error): void {
    this.#log(status === 504 ? 'timeout' : 'failed', 'failed', error);
    if (this.#route.fallback === undefined) this.#answer(status, words);
    else answerWithFallback(this.#reply, this.#route.fallback);
  }

  #reject(status: number, words: string): void {
    this.#permit.settle('ignored');
    this.#answer(status, words);
    discardRest(this.#request);
  }

  #answer(status: number, words: string): void {
    this.#reply.outlastUpload();
    answerPlainly(this.#reply.response, status, words, {});
  }

  /** The query is left out, since it may hold secrets. */
  #log(event: string, verb: string, error: Error): void {
    const { method } = this.#request;
    const path = pathOf(this.#request).slice(0, MAX_LOGGED_PATH);
    const subject = { listener: this.#host.plan.key, cluster: this.#route.cluster };
    const detail = { method, path, ...(error instanceof RefusedError && { reason: error.reason }) };
    this.#host.log.write('warn', event, subject, `${method} ${path} ${verb}. ${messageOf(error)}`, { detail });
  }
}
