/** Puts a guard in front of a `node:http` or `node:https` server. It wraps `emit`, so no framework needs an adapter. */
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Drain } from '../guard/drain.js';
import type { Refusal } from '../guard/gate.js';
import type { Protection } from '../guard/protection.js';
import { answerPlainly, ownAnswerHeaders, takeToken, withToken } from './server-answers.js';
import { type Classifier, pathOf } from './server-classify.js';
import type { ServerConnection } from './server-connection.js';
import type { ServerConnections } from './server-connections.js';
import { HttpVisit } from './server-visit.js';
import { CRITICALITY, LIVE_PATH, READY_PATH, REFUSED, SERVICE, serviceOnWire, STATE } from './wire.js';

export interface Guarded {
  readonly name: string;
  readonly drain: Drain;
  readonly connections: ServerConnections;
  readonly protection: Protection;
  readonly classifier: Classifier;
  readonly observeOnly: boolean;
  readonly passesContext: boolean;
  isStarting(): boolean;
}

interface Reply {
  readonly response: ServerResponse;
  /** Kept from the start, because a request loses its `socket` when a handler stops reading it. */
  readonly connection: ServerConnection;
  readonly token: string | undefined;
}

export function guardServer(server: Server, guarded: Guarded): void {
  const { drain, connections, protection, classifier } = guarded;
  const service = serviceOnWire(guarded.name);

  function answerHeartbeat(path: string, reply: Reply): void {
    const answer = (status: number, word: string, headers = withToken({}, reply.token)): void =>
      answerPlainly(reply.response, status, word, { [SERVICE]: service, ...headers });
    const isDraining = drain.phase !== 'serving';
    if (path === LIVE_PATH) answer(200, 'live', isDraining ? tellOfDrain(STATE, reply) : undefined);
    else if (isDraining) answer(503, 'draining', tellOfDrain(REFUSED, reply));
    else if (guarded.isStarting()) answer(503, 'starting');
    else answer(200, 'ready');
  }

  /** Calls `handle`, now or later, if the application is to see the request. */
  function receive(request: IncomingMessage, response: ServerResponse, handle: () => unknown): void {
    const connection = connections.of(request.socket);
    // It was pipelined behind an answer that closes the connection, so its client will take it to have never run.
    if (connection.isClosing) return;
    const reply = { response, connection, token: takeToken(request) };
    connection.noteRequest(response, reply.token !== undefined);
    const heartbeat = heartbeatPath(request);
    if (heartbeat !== undefined) return answerHeartbeat(heartbeat, reply);
    if (!drain.admits()) return answerPlainly(response, 503, 'draining', tellOfDrain(REFUSED, reply));

    const route = { method: request.method!, path: pathOf(request), criticality: classifier.criticalityOf(request) };
    const refuse = (refusal: Refusal): void => answerRefusal(refusal, reply);
    const handOver = (): void => {
      ownAnswerHeaders(response, (status) => {
        visit.noteHead(status);
        return noticeFor(reply, protection.notice);
      });
      handle();
    };
    const handover = { request, response, connection, handle: handOver, refuse, passesContext: guarded.passesContext };
    const isExempt = classifier.isExempt(route);
    const visit = new HttpVisit(protection, route, handover, !isExempt && !guarded.observeOnly);
    if (isExempt) visit.start();
    else protection.arrive(visit);
  }

  function noticeFor(reply: Reply, state: string | undefined): Record<string, string> | undefined {
    if (drain.phase !== 'serving') return tellOfDrain(STATE, reply);
    return state === undefined ? undefined : withToken({ [STATE]: state }, reply.token);
  }

  function answerRefusal({ reason, retryAfterMs }: Refusal, reply: Reply): void {
    const headers = withToken({ [REFUSED]: reason, ...noticeFor(reply, undefined) }, reply.token);
    if (retryAfterMs !== undefined) headers['retry-after'] = String(Math.max(1, Math.ceil(retryAfterMs / 1000)));
    if (!reply.response.req.complete) reply.connection.outlastUpload(reply.response);
    answerPlainly(reply.response, 503, reason, headers);
  }

  function admitUpgrade(request: IncomingMessage, socket: Socket): boolean {
    const token = takeToken(request);
    if (drain.admits()) {
      // Only to take out a claim that the caller may not make, before a handler passes it on.
      if (CRITICALITY in request.headers) classifier.criticalityOf(request);
      connections.of(request.socket).isUpgraded = true;
      return true;
    }
    const headers = Object.entries(
      withToken({ [REFUSED]: 'draining', connection: 'close', 'content-length': '0' }, token),
    );
    const lines = headers.map(([name, value]) => `${name}: ${value}\r\n`).join('');
    socket.on('error', () => {}).end(`HTTP/1.1 503 Service Unavailable\r\n${lines}\r\n`, () => socket.destroy());
    return false;
  }

  // A 'checkContinue' listener commonly emits 'request' for the same request, which must not be judged twice.
  const continued = new WeakSet<object>();
  const emit = server.emit.bind(server) as (event: string, ...args: unknown[]) => boolean;
  server.emit = (event: string, ...args: unknown[]): boolean => {
    const request = args[0] as IncomingMessage;
    if ((event === 'request' || event === 'checkContinue' || event === 'checkExpectation') && !continued.has(request)) {
      if (event !== 'request') continued.add(request);
      receive(request, args[1] as ServerResponse, () => emit(event, ...args));
      return true;
    }
    if ((event === 'upgrade' || event === 'connect') && !admitUpgrade(request, args[1] as Socket)) return true;
    return emit(event, ...args);
  };
}

/** The headers of a refusal or of a notice. They close the connection where that loses nothing. */
function tellOfDrain(
  name: typeof REFUSED | typeof STATE,
  { response, connection, token }: Reply,
): Record<string, string> {
  return withToken({ [name]: 'draining', ...(connection.closeAfter(response) && { connection: 'close' }) }, token);
}

function heartbeatPath({ url = '', method }: IncomingMessage): string | undefined {
  if (!url.startsWith('/_weirgate/') || (method !== 'GET' && method !== 'HEAD')) return undefined;
  const [path] = url.split('?');
  return path === READY_PATH || path === LIVE_PATH ? path : undefined;
}
