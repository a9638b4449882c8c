/** One request's way from the parser to the application: heartbeats, the drain, and then the pipeline. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Drain } from '../../../guard/drain.js';
import type { Refusal } from '../../../guard/gate.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import type { RequestContext } from '../../../runtime/context.js';
import { ownAnswerHeaders, takeToken } from './answers.js';
import { type Classifier, pathOf } from './classify.js';
import type { ServerConnections } from './connections.js';
import { Reply } from './reply.js';
import { HttpVisit } from './request.js';
import { LIVE_PATH, READY_PATH } from '../../wire.js';

/** It is read anew for each request, so a proxy can change its parts while it serves. */
export interface Guarded {
  readonly drain: Drain;
  readonly connections: ServerConnections;
  readonly core: { readonly name: string; readonly pipeline: Pipeline; readonly observeOnly: boolean };
  readonly classifier: Classifier;
  readonly passesContext: boolean;
  isStarting(): boolean;
}

export interface Application {
  /** Its own limit on the time from the request's arrival to the answer. */
  readonly timeoutMs?: number;
  handle(reply: Reply, context: RequestContext, visit: HttpVisit): unknown;
  /** Whether it has yet to pass the request on, and will even if the caller has left. */
  isPassingOn?(): boolean;
  /** Called in place of `reply.refuse`. */
  turnDown?(reply: Reply, refusal: Refusal): void;
}

const SWITCHING_PROTOCOLS = 101;

/** Hands the request over, now or later, if the application is to see it. */
export function receive(
  guarded: Guarded,
  request: IncomingMessage,
  response: ServerResponse,
  application: Application,
): void {
  const { drain, classifier, passesContext } = guarded;
  const { pipeline, observeOnly } = guarded.core;
  const connection = guarded.connections.of(request.socket);
  // It was pipelined behind an answer that closes the connection, so its client will take it to have never run.
  if (connection.isClosing) return;
  const token = takeToken(request);
  const reply = new Reply(response, connection, token, drain);
  connection.noteRequest(response, token !== undefined);
  const heartbeat = heartbeatPath(request);
  if (heartbeat !== undefined) return reply.answerHeartbeat(heartbeat, guarded.core.name, guarded.isStarting());
  if (!drain.admits()) return reply.refuseForDrain();

  const deadline = classifier.deadlineOf(request, observeOnly);
  const route = { method: request.method!, path: pathOf(request), criticality: classifier.criticalityOf(request) };
  const refuse = (refusal: Refusal): void =>
    application.turnDown === undefined ? reply.refuse(refusal) : application.turnDown(reply, refusal);
  const handle = (context: RequestContext): void => {
    ownAnswerHeaders(response, (status) => {
      visit.noteHead(status >= 500 || reply.excuse !== undefined);
      if (status !== SWITCHING_PROTOCOLS) return reply.notice(pipeline.notice, visit.skippedMs);
      connection.isUpgraded = true;
      return undefined;
    });
    application.handle(reply, context, visit);
  };
  const isExempt = classifier.isExempt(route);
  const honoursDeadline = !isExempt && !observeOnly;
  const isPassingOn = (): boolean => application.isPassingOn?.() === true;
  const handover = {
    request,
    response,
    connection,
    drain,
    handle,
    refuse,
    isPassingOn,
    passesContext,
    honoursDeadline,
  };
  const visit = new HttpVisit(pipeline, route, deadline, handover);
  visit.timeoutMs = application.timeoutMs ?? Infinity;
  if (isExempt) visit.start();
  else pipeline.arrive(visit);
}

function heartbeatPath({ url = '', method }: IncomingMessage): string | undefined {
  if (!url.startsWith('/_weirgate/') || (method !== 'GET' && method !== 'HEAD')) return undefined;
  const [path] = url.split('?');
  return path === READY_PATH || path === LIVE_PATH ? path : undefined;
}
