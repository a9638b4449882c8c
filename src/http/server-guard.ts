/** Puts a guard in front of a `node:http` or `node:https` server. It wraps `emit`, so no framework needs an adapter. */
import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Drain } from '../guard/drain.js';
import { answerPlainly, ownAnswerHeaders, takeToken, withToken } from './server-answers.js';
import type { ServerConnection } from './server-connection.js';
import type { ServerConnections } from './server-connections.js';
import { LIVE_PATH, READY_PATH, REFUSED, SERVICE, serviceOnWire, STATE } from './wire.js';

export interface Guarded {
  readonly name: string;
  readonly drain: Drain;
  readonly connections: ServerConnections;
  isStarting(): boolean;
}

interface Reply {
  readonly response: ServerResponse;
  /** Kept from the start, because a request loses its `socket` when a handler stops reading it. */
  readonly connection: ServerConnection;
  readonly token: string | undefined;
}

export function guardServer(server: Server, guarded: Guarded): void {
  const { drain, connections } = guarded;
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

  /** Returns whether the application is to see the request. */
  function admitRequest(request: IncomingMessage, response: ServerResponse): boolean {
    const connection = connections.of(request.socket);
    // It was pipelined behind an answer that closes the connection, so its client will take it to have never run.
    if (connection.isClosing) return false;
    const reply = { response, connection, token: takeToken(request) };
    connection.noteRequest(response, reply.token !== undefined);
    const path = heartbeatPath(request);
    if (path !== undefined) answerHeartbeat(path, reply);
    else if (!drain.admits()) answerPlainly(response, 503, 'draining', tellOfDrain(REFUSED, reply));
    else {
      ownAnswerHeaders(response, () => (drain.phase === 'serving' ? undefined : tellOfDrain(STATE, reply)));
      return true;
    }
    return false;
  }

  function admitUpgrade(request: IncomingMessage, socket: Socket): boolean {
    const token = takeToken(request);
    if (drain.admits()) {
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
    let isAdmitted = true;
    if (event === 'request' || event === 'checkContinue' || event === 'checkExpectation') {
      isAdmitted = continued.has(request) || admitRequest(request, args[1] as ServerResponse);
      if (event !== 'request') continued.add(request);
    } else if (event === 'upgrade' || event === 'connect') isAdmitted = admitUpgrade(request, args[1] as Socket);
    return isAdmitted ? emit(event, ...args) : true;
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
