/** One HTTP request inside a guard: starts or refuses it, and tells its permit what the handler and the caller do. */
import { AsyncResource } from 'node:async_hooks';
import type { Tenant } from '../../../config/tenants.js';
import type { Refusal } from '../../../guard/gate.js';
import type { RequestObserver } from '../../../guard/observer.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import type { Deadline, IncomingRequest, Permit } from '../../../guard/request.js';
import type { Criticality } from '../../../policy/criticality.js';
import { runInContext } from '../../../runtime/context.js';
import { soon } from '../../../runtime/timers.js';
import { HEALTH_SERVICE } from '../../grpc/wire.js';
import { pathOf } from './classify.js';
import type { Downstream, Fields, ServedRequest } from './downstream.js';
import type { Application, Guarded } from './guarded.js';
import type { Reply } from './reply.js';
import { UploadWatch } from './upload.js';

export class HttpRequest implements IncomingRequest, ServedRequest {
  readonly method: string;
  readonly path: string;
  readonly isMethod: boolean;
  readonly criticality: Criticality;
  readonly deadline: Deadline;
  readonly timeoutMs: number;
  readonly bytes: number;
  readonly isExempt: boolean;
  readonly tenant: Tenant | undefined;
  readonly observer: RequestObserver | undefined;
  readonly #downstream: Downstream;
  readonly #reply: Reply;
  readonly #application: Application;
  readonly #pipeline: Pipeline;
  readonly #passesContext: boolean;
  /** The handler starts from the scheduler, and must not inherit the async context of whichever request woke that. */
  readonly #arrival = new AsyncResource('WeirgateRequest', { requireManualDestroy: true });
  #permit!: Permit;
  #upload: UploadWatch | undefined;
  #hasStarted = false;

  constructor(guarded: Guarded, reply: Reply, application: Application) {
    const { classifier, core } = guarded;
    const { downstream } = reply;
    const { request, isGrpc } = downstream;
    this.deadline = classifier.deadlineOf(downstream, core.observeOnly);
    this.method = request.method!;
    this.path = pathOf(request);
    this.criticality = classifier.criticalityOf(request, application.criticality);
    this.isMethod = isGrpc;
    // A tunnel is no work that could wait, and a health check must not.
    this.isExempt =
      this.method === 'CONNECT' || (isGrpc && this.path.startsWith(HEALTH_SERVICE)) || classifier.isExempt(this);
    this.tenant = classifier.tenantOf(request);
    this.timeoutMs = application.timeoutMs ?? Infinity;
    this.bytes = downstream.bytes;
    this.observer = reply.observer;
    this.#downstream = downstream;
    this.#reply = reply;
    this.#application = application;
    this.#pipeline = core.pipeline;
    this.#passesContext = guarded.passesContext;
  }

  // What the guard asks of us.

  attach(permit: Permit): void {
    this.#permit = permit;
    this.#downstream.watch(this);
  }

  firstInLine(): Permit | undefined {
    return this.#downstream.firstWaiting();
  }

  start(): void {
    this.#hasStarted = true;
    if (!this.#downstream.isComplete) this.#watchUpload();
    this.#downstream.reconsiderHangUp();
    this.#downstream.ownHead((hasFailed) => this.#onHead(hasFailed));
    this.#inContext(() => this.#application.handle(this.#reply, this.#permit));
  }

  refuse(refusal: Refusal): void {
    const application = this.#application;
    const reply = this.#reply;
    this.#downstream.reconsiderHangUp();
    this.#arrival.runInAsyncScope(() =>
      application.turnDown === undefined ? reply.refuse(refusal) : application.turnDown(reply, refusal),
    );
  }

  // What its connection asks of us.

  get permit(): Permit {
    return this.#permit;
  }

  outlastsCaller(): boolean {
    if (!this.#downstream.isComplete || this.#downstream.hasAnswered) return false;
    if (!this.#hasStarted) return this.#permit.keepsWithoutCaller();
    return this.#upload?.holdsEnd === true || this.#application.isPassingOn?.() === true;
  }

  onOver(): void {
    this.#arrival.emitDestroy();
    if (this.#hasStarted) this.#application.onOver(this.#reply, this.#permit);
    else this.#permit.close();
    // After a proxy's call has heard of it, and has ended.
    if (this.observer !== undefined) soon(this.observer.onEnd.bind(this.observer, this.#downstream.answerSoFar()));
  }

  /** Returns our headers for the answer. */
  #onHead(hasFailed: boolean): Fields | undefined {
    this.#downstream.reconsiderHangUp();
    this.#permit.settle(hasFailed || this.#reply.excuse !== undefined ? 'failure' : 'success');
    return this.#reply.notice(this.#pipeline.notice);
  }

  #inContext<Result>(given: () => Result): Result {
    const { observer } = this;
    const work = observer === undefined ? given : (): Result => observer.run(given);
    return this.#arrival.runInAsyncScope(this.#passesContext ? () => runInContext(this.#permit.context, work) : work);
  }

  #watchUpload(): void {
    this.#permit.noteUploading(() => this.#upload!.isSlow());
    this.#upload = new UploadWatch(this.#downstream, {
      inContext: (work) => this.#inContext(work),
      onEnd: (goOn) =>
        this.#permit.noteUploaded(() => {
          goOn();
          this.#downstream.reconsiderHangUp();
        }),
    });
  }
}
