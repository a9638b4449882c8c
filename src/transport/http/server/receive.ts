/** Takes a request from the parser, and answers it if it is a heartbeat. Any other goes to the guard's pipeline. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { HEALTH_CHECK } from '../../grpc/wire.js';
import { ATTEMPT, LIVE_PATH, READY_PATH } from '../../wire.js';
import type { Downstream, RequestHead } from './downstream.js';
import type { Application, Guarded } from './guarded.js';
import { Http1Downstream } from './http1/downstream.js';
import { ObservedHttpRequest } from './observed.js';
import { takeToken } from './own-headers.js';
import { Reply } from './reply.js';
import { HttpRequest } from './request.js';

/** Hands the request over, now or later, if the application is to see it. */
export function receive(guarded: Guarded, downstream: Downstream, application: Application): void {
  const { core, watch } = guarded;
  const reply = new Reply(downstream, takeToken(downstream.request), guarded);
  const heartbeat = heartbeatPath(downstream.request);
  if (heartbeat !== undefined) return reply.answerHeartbeat(heartbeat, core.name, guarded.isStarting());
  const isHealthCheck = downstream.isGrpc && downstream.request.url === HEALTH_CHECK;
  if (isHealthCheck && reply.answerHealth(core.name, guarded.isStarting())) return;
  if (watch.isActive && !isHealthCheck)
    reply.observer = watch.observeRequest(new ObservedHttpRequest(downstream, application.isInstrumented === true));
  core.pipeline.admit({
    refuseForDrain: () => reply.refuseForDrain(),
    read: (next) => next(new HttpRequest(guarded, reply, application)),
  });
}

/** Gives nothing for one that was pipelined behind an answer that closes the connection, and so counts as never run. */
export function noteHttp1(
  { connections }: Guarded,
  request: IncomingMessage,
  response: ServerResponse,
): Http1Downstream | undefined {
  const connection = connections.of(request.socket);
  if (connection.isClosing) return undefined;
  connection.noteRequest(response, request.headers[ATTEMPT] !== undefined);
  return new Http1Downstream(request, response, connection);
}

function heartbeatPath({ url = '', method }: RequestHead): string | undefined {
  if (!url.startsWith('/_weirgate/') || (method !== 'GET' && method !== 'HEAD')) return undefined;
  const [path] = url.split('?');
  return path === READY_PATH || path === LIVE_PATH ? path : undefined;
}
