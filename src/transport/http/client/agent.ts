/**
 * An `http.Agent` for a cluster. An agent's only job is to hand out sockets, which leaves no way to choose a node late,
 * to see a refusal or to send again. So its sockets lead to a parser inside this process, and from there the request
 * takes the same path as any other.
 */
import { AsyncResource } from 'node:async_hooks';
import { EventEmitter } from 'node:events';
import { Agent, type ClientRequest, createServer, type Server, type ServerResponse } from 'node:http';
import { type CallLabels, labelsIn } from '../../../cluster/labels.js';
import { currentContext, detached } from '../../../runtime/context.js';
import { CLUSTER_IDLE_MS } from '../../wire.js';
import type { HttpClient } from './client.js';
import { cutShort, Http1Forwarding, responseToUpgrade } from '../forward/http1.js';
import type { Passage } from '../forward/passage.js';
import { MAX_HEADER_BYTES } from '../http2.js';
import { MemorySocket } from './memory-socket.js';

interface Caller {
  /** Its async context. The parser runs in another. */
  readonly scope: AsyncResource;
  readonly labels: CallLabels | undefined;
}

export class ClusterAgent extends Agent {
  /** With no protocol, the agent suits `http` and `https` URLs alike. The node's address decides about TLS. */
  protocol = undefined;
  readonly #parser: Server;
  /** For each caller's socket, who made the request that it now carries. */
  readonly #callers = new WeakMap<object, Caller>();

  constructor(client: HttpClient) {
    super({ keepAlive: true });
    const passageFor = (response: ServerResponse): Passage => {
      const callersEnd = (response.req.socket as unknown as MemorySocket).peer;
      const { scope, labels } = this.#callers.get(callersEnd)!;
      return {
        via: undefined,
        dispatch: (options, receiver) =>
          scope.runInAsyncScope(() => client.dispatch(options, receiver, { ...labels, serves: currentContext() })),
        // An 'error' listener may call again, and must do so on behalf of its own request.
        onError: (error) =>
          void scope.runInAsyncScope(() => (response.headersSent ? cutShort(response) : callersEnd.destroy(error))),
      };
    };
    this.#parser = createServer({ keepAliveTimeout: 0, requireHostHeader: false, maxHeaderSize: MAX_HEADER_BYTES })
      .on('request', (_, response) => new Http1Forwarding(response, false, undefined).forward(passageFor(response)))
      .on('upgrade', (request, socket, head) => {
        const response = responseToUpgrade(request, socket);
        new Http1Forwarding(response, false, head).forward(passageFor(response));
      });
    // It is no server, and must not look like one to a tracer that has patched them all.
    this.#parser.emit = EventEmitter.prototype.emit.bind(this.#parser) as Server['emit'];
    // Past any count, Node would drop headers without a word.
    this.#parser.maxHeadersCount = 0;
  }

  /** Node calls this for each request, from the caller's own code. Its types leave it out. */
  addRequest(request: ClientRequest, options: object, ...rest: unknown[]): void {
    // To Node, `key` is the private key of a TLS client.
    const { route, tenant, affinityKey: key } = options as CallLabels & { affinityKey?: string };
    const caller = { labels: labelsIn({ route, tenant, key }), scope: new AsyncResource('WeirgateCall') };
    request.once('socket', (socket) => this.#callers.set(socket, caller));
    (Agent.prototype as ClusterAgent).addRequest.call(this, request, options, ...rest);
  }

  /** All sockets lead to the same place, so they share one pool whatever host a request names. */
  override getName(): string {
    return 'cluster';
  }

  /** Node closes a pooled socket when it times out. The agent's own `timeout` would reach requests under way too. */
  override keepSocketAlive(socket: MemorySocket): boolean {
    socket.setTimeout(CLUSTER_IDLE_MS);
    return true;
  }

  override reuseSocket(socket: MemorySocket, request: ClientRequest): void {
    socket.setTimeout(0);
    super.reuseSocket(socket, request);
  }

  override createConnection(): MemorySocket {
    const [callersEnd, parsersEnd] = MemorySocket.pair();
    callersEnd.allowHalfOpen = false;
    detached(() => this.#parser.emit('connection', parsersEnd));
    return callersEnd;
  }
}
