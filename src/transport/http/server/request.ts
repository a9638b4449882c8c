/** One HTTP request inside a guard: tells the pipeline what the handler and the caller do. */
import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Drain } from '../../../guard/drain.js';
import type { GuardRequest, Refusal } from '../../../guard/gate.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import { type Deadline, Visit } from '../../../guard/permit.js';
import { realClock } from '../../../runtime/clock.js';
import { type RequestContext, runInContext } from '../../../runtime/context.js';
import type { ServedRequest, ServerConnection } from './connection.js';
import { UploadWatch } from './upload.js';

export interface Handover {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly connection: ServerConnection;
  readonly drain: Drain;
  /** Gives the request to the application. */
  readonly handle: (context: RequestContext) => unknown;
  readonly refuse: (refusal: Refusal) => void;
  /** Whether the application has yet to pass the request on, and will. */
  readonly isPassingOn: () => boolean;
  readonly passesContext: boolean;
  readonly honoursDeadline: boolean;
}

export class HttpVisit extends Visit implements ServedRequest {
  readonly #pipeline: Pipeline;
  readonly #handover: Handover;
  readonly #context: RequestContext;
  /** The handler starts from the scheduler, and must not inherit the async context of whichever request woke that. */
  readonly #arrival = new AsyncResource('WeirgateRequest', { requireManualDestroy: true });
  #upload: UploadWatch | undefined;
  #hasStarted = false;

  constructor(pipeline: Pipeline, route: GuardRequest, deadline: Deadline, handover: Handover) {
    super(route, realClock.now(), deadline);
    this.#pipeline = pipeline;
    this.#handover = handover;
    this.#context = {
      criticality: route.criticality,
      deadline: handover.honoursDeadline ? this.trustedDeadline : Infinity,
      isAnswered: false,
      isClosed: false,
    };
    handover.connection.watch(this);
  }

  get response(): ServerResponse {
    return this.#handover.response;
  }

  /** When its caller gives up, whether or not that is believed. */
  get callersDeadline(): number {
    return this.#handover.honoursDeadline ? this.deadline : Infinity;
  }

  /** A client that pipelines counts on its order, as a bare server keeps it (RFC 9112, section 9.3.2). */
  override firstInLine(): Visit {
    return this.#handover.connection.firstWaiting() ?? this;
  }

  start(): void {
    const { request, connection, handle } = this.#handover;
    this.#hasStarted = true;
    if (!request.complete) this.#watchUpload(request);
    connection.hangUp.reconsider();
    this.#inContext(() => handle(this.#context));
  }

  refuse(refusal: Refusal): void {
    this.#handover.connection.hangUp.reconsider();
    this.#arrival.runInAsyncScope(() => this.#handover.refuse(refusal));
  }

  noteHead(failed: boolean): void {
    this.#context.isAnswered = true;
    this.#handover.connection.hangUp.reconsider();
    this.#pipeline.noteAnswered(this, failed);
  }

  /** Its answer will say nothing about the server, so it is neither a failure nor a sample of latency. */
  discount(): void {
    this.startedAt = undefined;
    this.#pipeline.noteDone(this);
  }

  outlastsCaller(): boolean {
    const { request, response, isPassingOn } = this.#handover;
    if (!request.complete || response.headersSent) return false;
    if (this.stage === 'waiting') return this.#pipeline.keepsWithoutCaller(this);
    return this.#hasStarted && (this.#upload?.holdsEnd === true || isPassingOn());
  }

  onOver(): void {
    const { request, response, connection, drain } = this.#handover;
    this.#context.isClosed = true;
    this.#arrival.emitDestroy();
    this.#pipeline.noteClosed(this);
    if (!this.#hasStarted || response.writableEnded) return;
    // A stream that has begun is seldom ended once its reader has left, and a body that is cut short leaves no work.
    const isAtWork = connection.hangUp.hasHappened && request.complete && !Reflect.get(response, '_headerSent');
    const letGo = isAtWork && !this.hidesEnd ? drain.awaitOrphan() : undefined;
    // Node now writes no head, so only `end` shows that the handler is done.
    const end = response.end.bind(response) as (...args: unknown[]) => ServerResponse;
    response.end = ((...args: unknown[]) => {
      letGo?.();
      this.noteHead(response.statusCode >= 500);
      this.#pipeline.noteDone(this);
      return end(...args);
    }) as ServerResponse['end'];
    if (letGo === undefined) return;
    // A handler that turns to sending a stream has done its work, and `pipe` never ends a response that has closed.
    response.on('pipe', letGo).on('unpipe', letGo);
    const destroy = response.destroy.bind(response);
    response.destroy = (error) => (letGo(), destroy(error));
  }

  #inContext<Result>(work: () => Result): Result {
    return this.#arrival.runInAsyncScope(this.#handover.passesContext ? () => runInContext(this.#context, work) : work);
  }

  #watchUpload(request: IncomingMessage): void {
    if (this.stage === 'running') this.#pipeline.noteUploading(this, () => this.#upload!.isSlow());
    this.#upload = new UploadWatch(request, {
      inContext: (work) => this.#inContext(work),
      onEnd: (goOn) =>
        this.#pipeline.noteUploaded(this, () => {
          goOn();
          this.#handover.connection.hangUp.reconsider();
        }),
    });
  }
}
