/** Heartbeats over HTTP, on the connections that calls use. A gRPC server is asked for its health instead. */
import type { OnPulse, Pulse } from '../../../cluster/nodes/heartbeats.js';
import type { Node } from '../../../cluster/nodes/node.js';
import { soon } from '../../../runtime/timers.js';
import {
  framed,
  GRPC_STATUS,
  GRPC_TYPE,
  HEALTH,
  HEALTH_CHECK,
  healthAnswer,
  isGrpcType,
  pulseOfHealth,
  readCode,
} from '../../grpc/wire.js';
import { ATTEMPT, bareValue, freshToken, keyword, READY_PATH, REFUSED, SERVICE, serviceOnWire } from '../../wire.js';
import { headerValue } from '../raw-headers.js';
import { basicAuthorization } from './dialer.js';
import type { Pools } from './pools.js';
import type { Head } from './receiver.js';
import type { Breakage, Transfer, TransferOwner, WireRequest } from './transfer.js';

export interface HttpHeartbeat {
  /** A path of the user's own, which must answer 2xx. */
  readonly path?: string | undefined;
  readonly service?: string | undefined;
  readonly sendHeaders: boolean;
}

const TERMS = { idleMs: 5000, inBackground: true };
/** What a gRPC server answers to any other kind of request, unless it resets the stream. */
const UNSUPPORTED_MEDIA_TYPE = 415;
const WHOLE_SERVER = framed(Buffer.alloc(0));
const SERVING = framed(healthAnswer(HEALTH.SERVING));

export function askOverHttp(pools: Pools, node: Node, heartbeat: HttpHeartbeat, done: OnPulse): () => void {
  const question = new Question(pools, node, heartbeat, done);
  question.startOver();
  return () => question.giveUp();
}

class Question implements TransferOwner {
  readonly #pools: Pools;
  readonly #node: Node;
  readonly #heartbeat: HttpHeartbeat;
  readonly #done: OnPulse;
  #transfer!: Transfer;
  #isGrpc: boolean;
  #isGivenUp = false;

  constructor(pools: Pools, node: Node, heartbeat: HttpHeartbeat, done: OnPulse) {
    this.#pools = pools;
    this.#node = node;
    this.#heartbeat = heartbeat;
    this.#done = done;
    this.#isGrpc = heartbeat.path === undefined && pools.grpcServers.has(node);
  }

  startOver(): void {
    const { credentials, authority } = this.#node.address.http!;
    const { path = READY_PATH, sendHeaders } = this.#heartbeat;
    const headers = sendHeaders ? [ATTEMPT, freshToken()] : [];
    if (credentials !== undefined) headers.push('authorization', basicAuthorization(credentials));
    if (this.#isGrpc) headers.push('content-type', GRPC_TYPE, 'te', 'trailers');
    const what = this.#isGrpc ? { method: 'POST', path: HEALTH_CHECK, body: WHOLE_SERVER } : { method: 'GET', path };
    const request: WireRequest = { ...what, host: authority, headers, bodyTimeoutMs: TERMS.idleMs };
    this.#transfer = this.#pools.of(this.#node).transfer(request, 'open', this, TERMS);
    this.#transfer.start(request);
  }

  giveUp(): void {
    this.#isGivenUp = true;
    this.#transfer.abort();
  }

  onHead(transfer: Transfer, head: Head): void {
    const { status, headers, version } = head;
    const name = headerValue(headers, SERVICE);
    const isGrpcAnswer = isGrpcType(headerValue(headers, 'content-type'));
    if (this.#isGrpc && isGrpcAnswer) return this.#readHealth(transfer, head);
    const maySpeakGrpc = isGrpcAnswer || status === UNSUPPORTED_MEDIA_TYPE || this.#pools.carriesGrpc;
    const asksAgain = version === '2' && name === undefined && maySpeakGrpc && this.#mayTryGrpc;
    const pulse = pulseOf(head, this.#heartbeat);
    if (!asksAgain && pulse !== 'ready' && pulse !== 'unguarded') transfer.retireConnection();
    transfer.discard();
    if (asksAgain) return this.#tryGrpc();
    this.#pools.grpcServers.delete(this.#node);
    if (name !== undefined) this.#pools.guarded.add(this.#node);
    // A 5xx may come from a balancer that has no guard to ask just now.
    else if (this.#heartbeat.path === undefined && status < 500) this.#pools.guarded.delete(this.#node);
    // A guard gives no name on a path of the user's own.
    if (name === undefined) this.#finish(pulse, this.#heartbeat.path === undefined ? null : undefined);
    else this.#finish(pulse, bareValue(name));
  }

  onBroken(_: Transfer, breakage: Breakage, error: NodeJS.ErrnoException): void {
    if (breakage === 'lost' && error.code === 'ERR_HTTP2_STREAM_ERROR' && this.#mayTryGrpc) return this.#tryGrpc();
    if (breakage === 'no-connection' || error.name === 'HTTPParserError') this.#pools.lastDialError = error;
    this.#finish(breakage === 'no-connection' ? 'unreachable' : breakage === 'own-shortage' ? 'unasked' : 'lost');
  }

  get #mayTryGrpc(): boolean {
    return !this.#isGrpc && this.#heartbeat.path === undefined;
  }

  #tryGrpc(): void {
    this.#isGrpc = true;
    // A pool that is made for a node that has left the list would never be closed.
    soon(() => this.#isGivenUp || (this.#node.isUnlisted ? this.#finish('unasked') : this.startOver()));
  }

  #readHealth(transfer: Transfer, { headers }: Head): void {
    const { grpcServers, guarded } = this.#pools;
    let answer = Buffer.alloc(0);
    grpcServers.add(this.#node);
    transfer.deliverTo({
      onHead: () => {},
      onUpgrade: () => {},
      onData: (chunk) => void (answer = Buffer.concat([answer, chunk]).subarray(0, SERVING.length)),
      onError: () => this.#finish('lost'),
      onComplete: (trailers) => {
        const field = (name: string): string | undefined => headerValue(trailers, name) ?? headerValue(headers, name);
        const name = field(SERVICE);
        const code = readCode(field(GRPC_STATUS));
        const pulse = pulseOfHealth(code, answer.equals(SERVING), field, this.#heartbeat.service);
        if (pulse !== 'ready' && pulse !== 'unguarded') transfer.retireConnection();
        if (pulse === 'lost') return this.#finish(pulse);
        if (name === undefined) guarded.delete(this.#node);
        else guarded.add(this.#node);
        this.#finish(pulse, name === undefined ? null : bareValue(name));
      },
    });
  }

  /** Outside the connection's callbacks, since what follows may send calls on this very connection. */
  #finish(pulse: Pulse, guard?: string | null): void {
    soon(() => this.#isGivenUp || this.#done(pulse, guard));
  }
}

function pulseOf({ status, headers }: Head, { path, service }: HttpHeartbeat): Pulse {
  const guardsName = headerValue(headers, SERVICE);
  const isOk = status < 300;
  if (guardsName === undefined) {
    // A 5xx with no name may come from a balancer in front of the right service.
    if (service !== undefined) return status >= 500 ? 'unready' : 'other-service';
    return path === undefined ? 'unguarded' : isOk ? 'ready' : 'unready';
  }
  if (service !== undefined && bareValue(guardsName) !== serviceOnWire(service)) return 'other-service';
  return isOk ? 'ready' : keyword(headerValue(headers, REFUSED)) === 'draining' ? 'draining' : 'starting';
}
