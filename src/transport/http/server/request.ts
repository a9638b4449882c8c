/** One HTTP request inside a guard: starts or refuses it, and tells its permit what the handler and the caller do. */
import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Tenant } from '../../../config/tenants.js';
import type { Refusal } from '../../../guard/gate.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import type { Deadline, IncomingRequest, Permit } from '../../../guard/request.js';
import type { Criticality } from '../../../policy/criticality.js';
import { runInContext } from '../../../runtime/context.js';
import { ownAnswerHeaders } from './answers.js';
import { pathOf } from './classify.js';
import type { ServedRequest } from './connection.js';
import type { Application, Guarded } from './guarded.js';
import type { Reply } from './reply.js';
import { UploadWatch } from './upload.js';

const SWITCHING_PROTOCOLS = 101;
/** Node reads a socket in pieces of this size, and stops once a request that nobody reads has been given one. */
const READ_BYTES = 64 * 1024;

function bufferedBytesOf({ headers }: IncomingMessage): number {
  if (headers['transfer-encoding'] !== undefined) return READ_BYTES;
  return Math.min(READ_BYTES, Number(headers['content-length'] ?? 0));
}

export class HttpRequest implements IncomingRequest, ServedRequest {
  readonly method: string;
  readonly path: string;
  readonly criticality: Criticality;
  readonly deadline: Deadline;
  readonly timeoutMs: number;
  readonly bytes: number;
  readonly isExempt: boolean;
  readonly tenant: Tenant | undefined;
  readonly #request: IncomingMessage;
  readonly #reply: Reply;
  readonly #application: Application;
  readonly #pipeline: Pipeline;
  readonly #passesContext: boolean;
  /** The handler starts from the scheduler, and must not inherit the async context of whichever request woke that. */
  readonly #arrival = new AsyncResource('WeirgateRequest', { requireManualDestroy: true });
  #permit!: Permit;
  #upload: UploadWatch | undefined;
  #hasStarted = false;

  constructor(guarded: Guarded, request: IncomingMessage, reply: Reply, application: Application) {
    const { classifier, core } = guarded;
    this.deadline = classifier.deadlineOf(request, core.observeOnly);
    this.method = request.method!;
    this.path = pathOf(request);
    this.criticality = classifier.criticalityOf(request, application.criticality);
    this.isExempt = classifier.isExempt(this);
    this.tenant = classifier.tenantOf(request);
    this.timeoutMs = application.timeoutMs ?? Infinity;
    this.bytes = bufferedBytesOf(request);
    this.#request = request;
    this.#reply = reply;
    this.#application = application;
    this.#pipeline = core.pipeline;
    this.#passesContext = guarded.passesContext;
  }

  // What the guard asks of us.

  attach(permit: Permit): void {
    this.#permit = permit;
    this.#reply.connection.watch(this);
  }

  /** A client that pipelines counts on its order, as a bare server keeps it (RFC 9112, section 9.3.2). */
  firstInLine(): Permit | undefined {
    return this.#reply.connection.firstWaiting();
  }

  start(): void {
    this.#hasStarted = true;
    if (!this.#request.complete) this.#watchUpload();
    this.#reply.connection.hangUp.reconsider();
    ownAnswerHeaders(this.response, (status) => this.#onHead(status));
    this.#inContext(() => this.#application.handle(this.#reply, this.#permit));
  }

  refuse(refusal: Refusal): void {
    const application = this.#application;
    const reply = this.#reply;
    reply.connection.hangUp.reconsider();
    this.#arrival.runInAsyncScope(() =>
      application.turnDown === undefined ? reply.refuse(refusal) : application.turnDown(reply, refusal),
    );
  }

  // What its connection asks of us.

  get permit(): Permit {
    return this.#permit;
  }

  get response(): ServerResponse {
    return this.#reply.response;
  }

  outlastsCaller(): boolean {
    if (!this.#request.complete || this.response.headersSent) return false;
    if (!this.#hasStarted) return this.#permit.keepsWithoutCaller();
    return this.#upload?.holdsEnd === true || this.#application.isPassingOn?.() === true;
  }

  onOver(): void {
    this.#arrival.emitDestroy();
    if (this.#hasStarted) this.#application.onOver(this.#reply, this.#permit);
    else this.#permit.close();
  }

  /** Returns our headers for the answer. */
  #onHead(status: number): Record<string, string> | undefined {
    const reply = this.#reply;
    reply.connection.hangUp.reconsider();
    this.#permit.settle(status >= 500 || reply.excuse !== undefined ? 'failure' : 'success');
    if (status !== SWITCHING_PROTOCOLS) return reply.notice(this.#pipeline.notice);
    reply.connection.isUpgraded = true;
    return undefined;
  }

  #inContext<Result>(work: () => Result): Result {
    return this.#arrival.runInAsyncScope(this.#passesContext ? () => runInContext(this.#permit.context, work) : work);
  }

  #watchUpload(): void {
    this.#permit.noteUploading(() => this.#upload!.isSlow());
    this.#upload = new UploadWatch(this.#request, {
      inContext: (work) => this.#inContext(work),
      onEnd: (goOn) =>
        this.#permit.noteUploaded(() => {
          goOn();
          this.#reply.connection.hangUp.reconsider();
        }),
    });
  }
}
