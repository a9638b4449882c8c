/** Takes a request from the parser, and answers it if it is a heartbeat. Any other goes to the guard's pipeline. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { LIVE_PATH, READY_PATH } from '../../wire.js';
import { takeToken } from './answers.js';
import type { Application, Guarded } from './guarded.js';
import { Reply } from './reply.js';
import { HttpRequest } from './request.js';

/** Hands the request over, now or later, if the application is to see it. */
export function receive(
  guarded: Guarded,
  request: IncomingMessage,
  response: ServerResponse,
  application: Application,
): void {
  const { drain, core } = guarded;
  const connection = guarded.connections.of(request.socket);
  // It was pipelined behind an answer that closes the connection, so its client will take it to have never run.
  if (connection.isClosing) return;
  const token = takeToken(request);
  const reply = new Reply(response, connection, token, drain);
  connection.noteRequest(response, token !== undefined);
  const heartbeat = heartbeatPath(request);
  if (heartbeat !== undefined) return reply.answerHeartbeat(heartbeat, core.name, guarded.isStarting());
  core.pipeline.admit({
    refuseForDrain: () => reply.refuseForDrain(),
    read: (next) => next(new HttpRequest(guarded, request, reply, application)),
  });
}

function heartbeatPath({ url = '', method }: IncomingMessage): string | undefined {
  if (!url.startsWith('/_weirgate/') || (method !== 'GET' && method !== 'HEAD')) return undefined;
  const [path] = url.split('?');
  return path === READY_PATH || path === LIVE_PATH ? path : undefined;
}
