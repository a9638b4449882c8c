/** One HTTP request inside a guard: tells the protection what the handler and the caller do. */
import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { GuardRequest, Refusal } from '../guard/gate.js';
import type { Protection } from '../guard/protection.js';
import { Visit } from '../guard/visit.js';
import { realClock } from '../runtime/clock.js';
import { type RequestContext, runInContext } from '../runtime/context.js';
import type { ServerConnection } from './server-connection.js';
import { readMs, TIMEOUT } from '../runtime/wire.js';

export interface Handover {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly connection: ServerConnection;
  /** Gives the request to the application. */
  readonly handle: (context: RequestContext) => unknown;
  readonly refuse: (refusal: Refusal) => void;
  readonly passesContext: boolean;
}

export class HttpVisit extends Visit {
  readonly #protection: Protection;
  readonly #handover: Handover;
  readonly #context: RequestContext;
  /** The handler starts from the pump, and must not inherit the async context of whichever request woke that. */
  readonly #arrival = new AsyncResource('WeirgateRequest', { requireManualDestroy: true });

  constructor(protection: Protection, route: GuardRequest, handover: Handover, honoursDeadline: boolean) {
    const timeLeft = handover.request.headers[TIMEOUT];
    super(route, realClock.now(), (typeof timeLeft === 'string' ? readMs(timeLeft) : undefined) ?? Infinity);
    this.#protection = protection;
    this.#handover = handover;
    this.#context = {
      criticality: route.criticality,
      deadline: honoursDeadline ? this.deadline : Infinity,
      isAnswered: false,
      isClosed: false,
    };
    handover.connection.watch(handover.response, () => this.#onClose());
  }

  start(): void {
    const { request, handle, passesContext } = this.#handover;
    if (!request.complete) this.#watchUpload(request);
    const run = (): unknown => handle(this.#context);
    this.#arrival.runInAsyncScope(passesContext ? () => runInContext(this.#context, run) : run);
  }

  refuse(refusal: Refusal): void {
    this.#handover.refuse(refusal);
  }

  noteHead(failed: boolean): void {
    this.#context.isAnswered = true;
    this.#protection.noteAnswered(this, failed);
  }

  /** Its answer will say nothing about the server, so it is neither a failure nor a sample of latency. */
  discount(): void {
    this.startedAt = undefined;
    this.#protection.noteDone(this);
  }

  #watchUpload(request: IncomingMessage): void {
    if (this.stage === 'running') this.#protection.noteUploading(this);
    const push = request.push.bind(request);
    const { passesContext } = this.#handover;
    // A body that comes late is pushed from the socket's context, and a plain 'end' listener would lose the request's.
    request.push = (chunk: unknown, encoding?: BufferEncoding): boolean => {
      if (chunk === null) this.#protection.noteUploaded(this);
      return passesContext ? runInContext(this.#context, () => push(chunk, encoding)) : push(chunk, encoding);
    };
  }

  #onClose(): void {
    this.#context.isClosed = true;
    this.#arrival.emitDestroy();
    this.#protection.noteClosed(this);
    if (this.stage !== 'running') return;
    // The caller has left. Node then writes no head, so only `end` shows that the handler is done.
    const { response } = this.#handover;
    const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
    response.end = ((...args: unknown[]) => {
      this.noteHead(response.statusCode >= 500);
      this.#protection.noteDone(this);
      return end(...args);
    }) as ServerResponse['end'];
  }
}
