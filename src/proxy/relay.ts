/** One request's way from a listener's guard to a cluster, and the proxy's own answer when no node gives one. */
import { type Criticality, DEFAULT_CRITICALITY } from '../policy/criticality.js';
import { RefusedError, TimeoutError } from '../policy/errors.js';
import type { AdmissionSettings } from '../guard/admission.js';
import type { Drain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import type { Permit } from '../guard/request.js';
import { GRPC_TIMEOUT, readGrpcTimeoutMs } from '../transport/grpc/wire.js';
import type { ForwardedRequest, Forwarding, Passage } from '../transport/http/forward/passage.js';
import type { Receiver } from '../transport/http/client/receiver.js';
import type { AttemptWatcher } from '../transport/http/client/request.js';
import { withoutHeader } from '../transport/http/hop-by-hop.js';
import { pathOf } from '../transport/http/server/classify.js';
import type { RequestHead } from '../transport/http/server/downstream.js';
import type { Application } from '../transport/http/server/guarded.js';
import type { Reply } from '../transport/http/server/reply.js';
import { isCallersMistake } from '../transport/http/client/transfer.js';
import { realClock } from '../runtime/clock.js';
import { CRITICALITY } from '../transport/wire.js';
import { answerWithFallback, type Fallback } from './fallback.js';
import { forwardsLeft, hasMalformedHost, headersForNode } from './headers.js';
import { messageOf, messageWithCause } from '../text/printable.js';
import type { Log } from './log.js';
import { answerOurselves, OVERLOADED, refusalOnWire, UNAVAILABLE } from './own-answers.js';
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

const PARENT_SEGMENT = /([/\\]|%2f)\.\.($|[/\\;]|%2f)/i;
/** A client that hangs up sooner than this never meant to wait for an answer. */
const MIN_PATIENCE_MS = 50;
/** Each holds a connection, to an application that may be frozen. */
const MAX_ORPHANS = 100;
/** A gRPC deadline that is further off than this stands for none. */
const MAX_GRPC_WAIT_MS = 86_400_000;
const MAX_LOGGED_PATH = 200;

export class Relay implements Application, Passage, AttemptWatcher {
  readonly via = 'weirgate';
  readonly #host: RelayHost;
  readonly #forwarding: Forwarding;
  readonly #request: RequestHead;
  /** Set for a gRPC call. `Infinity` if it has no deadline. */
  readonly #grpcTimeoutMs: number | undefined;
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

  constructor(host: RelayHost, forwarding: Forwarding) {
    const { request, isGrpc } = forwarding;
    this.#host = host;
    this.#forwarding = forwarding;
    this.#request = request;
    if (isGrpc) this.#grpcTimeoutMs = readGrpcTimeoutMs(request.headers[GRPC_TIMEOUT] as string) ?? Infinity;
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
    const fallback = this.#fallbackOf(this.#matched.route);
    this.#forwarding.discardRest();
    if (fallback === undefined) return reply.refuse(refusal);
    if (refusal.reason === 'tripped') reply.excuse = 'tripped';
    answerWithFallback(reply, fallback, refusal.reason);
  }

  handle(reply: Reply, permit: Permit): void {
    this.#reply = reply;
    this.#permit = permit;
    const request = this.#request;
    if (request.method === 'CONNECT') return this.#reject(405, 'this is no forward proxy');
    if (!request.url!.startsWith('/')) return this.#reject(400, 'the target must be a path');
    const fault = this.#forwarding.fault();
    if (fault !== undefined) return this.#reject(fault.status, fault.words);
    if (hasMalformedHost(request)) return this.#reject(400, 'the Host is malformed');
    if (forwardsLeft(request) === 0)
      return this.#reject(request.method === 'OPTIONS' ? 200 : 501, 'this is the last hop');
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
    // The queue went by the timeout that it came with, whatever a reload has made of that since.
    const timeoutMs = permit.timeoutMs < Infinity ? permit.timeoutMs : this.#timeoutMsOf(route);
    this.#timeLeftMs = Math.max(1, timeoutMs - waitedMs);
    if (maxWaitMs !== undefined && !observeOnly) this.#waitLeftMs = maxWaitMs - waitedMs;
    if (!reply.downstream.isComplete) {
      // Its call may begin only when its body has come, and a reload must not close the cluster before then.
      upstream.hold();
      this.#forwarding.onceOver(upstream.release);
      // A node may answer before it has read the body.
      reply.downstream.outlastUpload();
    }
    this.#isUnsent = true;
    this.#forwarding.forward(this);
  }

  dispatch(options: ForwardedRequest, receiver: Receiver): void {
    const { idempotent, keyOf } = this.#route;
    const { http, plan } = this.#upstream;
    const grpcTimeoutMs = this.#grpcTimeoutMs;
    // Each attempt says what is left of it.
    const given =
      (grpcTimeoutMs ?? Infinity) < Infinity ? withoutHeader(options.headers, GRPC_TIMEOUT) : options.headers;
    options.headers = headersForNode(given, this.#request, this.#host.plan);
    if (plan.preserveHost) options.hostHeader = this.#request.headers.host;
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
      observer: this.#reply.observer,
      isAnswered: false,
      isClosed: false,
    };
    http.dispatch(options, receiver, {
      timeoutMs: this.#timeLeftMs,
      maxWaitMs: this.#waitLeftMs,
      idempotent,
      key: keyOf?.(this.#request),
      serves,
      watcher: this,
      client: this.#forwarding.client,
      grpcDeadline: grpcTimeoutMs === undefined ? undefined : this.#permit.arrivedAt + grpcTimeoutMs,
      mayStream: grpcTimeoutMs !== undefined && this.#statedTimeoutMsOf(this.#route) === undefined,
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
    this.#reply.downstream.reconsiderHangUp();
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
    this.#forwarding.onceOver(() => uploaders.delete(remoteAddress));
    return false;
  }

  onError(error: Error): void {
    if (this.#forwarding.isGone) return this.#permit.settle('ignored');
    if (this.#reply.downstream.hasAnswered) {
      this.#log('broken-body', 'was cut short', error);
      return this.#forwarding.cutShort();
    }
    if (error instanceof RefusedError) this.#onRefused(error);
    else if (error instanceof TimeoutError) this.#onTimeout(error);
    else if (isCallersMistake(error)) return this.#reject(400, 'the request cannot be passed on');
    else this.#fail(502, 'the node gave no valid answer', error);
    this.#forwarding.discardRest();
  }

  #timeoutMsOf(route: ProxyRoute): number {
    return this.#statedTimeoutMsOf(route) ?? this.#host.upstreams.get(route.cluster)!.timeoutMs;
  }

  /** A gRPC call's deadline replaces the default. With neither, the default bounds only its wait for a node. */
  #statedTimeoutMsOf({ timeoutMs, cluster }: ProxyRoute): number | undefined {
    const stated = timeoutMs ?? this.#host.upstreams.get(cluster)!.plan.statedTimeoutMs;
    return stated ?? (this.#grpcTimeoutMs! <= MAX_GRPC_WAIT_MS ? this.#grpcTimeoutMs : undefined);
  }

  /** A fixed body is no gRPC message. */
  #fallbackOf(route: Matched['route']): Fallback | undefined {
    return typeof route === 'object' && !this.#forwarding.isGrpc ? route.fallback : undefined;
  }

  /** The client's own deadline is the shorter, and one client's haste must not count against the server. */
  get #isHasty(): boolean {
    const { callersDeadline, arrivedAt } = this.#permit;
    return Math.round(callersDeadline - arrivedAt) < (this.#route.timeoutMs ?? this.#upstream.timeoutMs);
  }

  #onRefused(error: RefusedError): void {
    const reply = this.#reply;
    const refusal = refusalOnWire(error.reason);
    const wasHasty = error.reason === 'busy' && this.#isHasty;
    if (refusal.reason === 'expired' || wasHasty) this.#permit.settle('ignored');
    else if (refusal === OVERLOADED) this.#permit.settle('overloaded');
    // With its application gone this address is of no use, and callers should hear so before their next heartbeat.
    if (refusal === UNAVAILABLE && this.#host.plan.role === 'inbound') reply.excuse = 'tripped';
    this.#log('refused', 'was refused', error);
    const fallback = this.#fallbackOf(this.#route);
    if (fallback === undefined) reply.refuse(refusal);
    else answerWithFallback(reply, fallback, refusal.reason);
  }

  #onTimeout(error: TimeoutError): void {
    if (this.#isHasty) this.#permit.settle('ignored');
    this.#fail(504, 'no answer in time', error);
  }

  #fail(status: 502 | 504, words: string, error: Error): void {
    this.#log(status === 504 ? 'timeout' : 'failed', 'failed', error);
    const fallback = this.#fallbackOf(this.#route);
    if (fallback === undefined) answerOurselves(this.#reply.downstream, status, words);
    else answerWithFallback(this.#reply, fallback, status);
  }

  #reject(status: number, words: string): void {
    this.#permit.settle('ignored');
    if (status >= 400) this.#reply.observer?.noteFailure('failure', words);
    answerOurselves(this.#reply.downstream, status, words);
    this.#forwarding.discardRest();
  }

  /** The query is left out, since it may hold secrets. */
  #log(event: string, verb: string, error: Error): void {
    if (!(error instanceof RefusedError))
      this.#reply.observer?.noteFailure(error instanceof TimeoutError ? 'timeout' : 'failure', messageOf(error));
    const { method } = this.#request;
    const path = pathOf(this.#request).slice(0, MAX_LOGGED_PATH);
    const subject = { listener: this.#host.plan.key, cluster: this.#route.cluster };
    const detail = { method, path, ...(error instanceof RefusedError && { reason: error.reason }) };
    this.#host.log.write('warn', event, subject, `${method} ${path} ${verb}. ${messageWithCause(error)}`, { detail });
  }
}
