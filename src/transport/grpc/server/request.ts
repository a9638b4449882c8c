/** One gRPC call inside a guard: starts or refuses it, and tells its permit what the handler and the caller do. */
import { AsyncResource } from 'node:async_hooks';
import type { StatusObject } from '@grpc/grpc-js';
import type { Tenant } from '../../../config/tenants.js';
import type { Drain } from '../../../guard/drain.js';
import type { GuardRequest, Refusal } from '../../../guard/gate.js';
import type { RequestObserver } from '../../../guard/observer.js';
import type { Deadline, IncomingRequest, Permit } from '../../../guard/request.js';
import type { Criticality } from '../../../policy/criticality.js';
import { runInContext } from '../../../runtime/context.js';
import { nextTurn } from '../../../runtime/timers.js';
import { outcomeOfCode } from '../wire.js';

interface Host {
  readonly drain: Drain;
  readonly passesContext: boolean;
}

interface Head extends GuardRequest {
  readonly deadline: Deadline;
  readonly isExempt: boolean;
  readonly tenant: Tenant | undefined;
  readonly observer: RequestObserver | undefined;
}

interface Handover {
  readonly isStream: boolean;
  /** Whether all of its request has come. */
  readonly isComplete: boolean;
  readonly handle: () => void;
  readonly refuse: (reason: string, retryAfterMs?: number) => void;
}

export class GrpcRequest implements IncomingRequest {
  readonly method: string;
  readonly path: string;
  readonly isMethod = true;
  readonly criticality: Criticality;
  readonly deadline: Deadline;
  readonly timeoutMs = Infinity;
  readonly isExempt: boolean;
  readonly tenant: Tenant | undefined;
  readonly observer: RequestObserver | undefined;
  readonly #host: Host;
  readonly #handover: Handover;
  /** The handler starts from the scheduler, and must not inherit the async context of whichever call woke that. */
  readonly #arrival = new AsyncResource('WeirgateCall');
  #permit!: Permit;
  #hasStarted = false;
  /** Set while its cancellation waits for it to start. */
  #tellOfCancel: (() => void) | undefined;
  #letGoOfDrain: (() => void) | undefined;

  constructor(host: Host, head: Head, handover: Handover) {
    this.method = head.method;
    this.path = head.path;
    this.criticality = head.criticality;
    this.deadline = head.deadline;
    this.isExempt = head.isExempt;
    this.tenant = head.tenant;
    this.observer = head.observer;
    this.#host = host;
    this.#handover = handover;
  }

  attach(permit: Permit): void {
    this.#permit = permit;
  }

  start(): void {
    // Like an upload, a stream goes at its caller's pace.
    if (this.#handover.isStream) this.#permit.noteUploading();
    this.#hasStarted = true;
    this.#closeSoonIfCancelled();
    this.#arrival.runInAsyncScope(() => this.inContext(this.#handover.handle));
  }

  refuse({ reason, retryAfterMs }: Refusal): void {
    this.#closeSoonIfCancelled();
    this.#handover.refuse(reason, retryAfterMs);
  }

  inContext(given: () => void): void {
    const { observer } = this;
    const work = observer === undefined ? given : (): void => observer.run(given);
    if (this.#host.passesContext) runInContext(this.#permit.context, work);
    else work();
  }

  /** With no code, it is a message. */
  noteAnswer(code: StatusObject['code'] | undefined): void {
    const permit = this.#permit;
    if (permit.context.isAnswered) return;
    permit.settle(code !== undefined && outcomeOfCode(code) === 'failure' ? 'failure' : 'success');
    if (!permit.context.isClosed) return;
    permit.close();
    this.#letGoOfDrain?.();
  }

  /** grpc-js says this of every call that has ended. One that is complete and waits runs all the same. */
  noteCancelled(tell: () => void): void {
    if (!this.#handover.isComplete || !this.#permit.keepsWithoutCaller()) return this.#close(tell);
    const letGo = this.#host.drain.awaitWork();
    this.#tellOfCancel = () => (this.#close(tell), letGo());
  }

  #closeSoonIfCancelled(): void {
    if (this.#tellOfCancel !== undefined) nextTurn(this.#tellOfCancel);
  }

  #close(tell: () => void): void {
    this.#permit.close();
    // A stream's handler seldom answers once its caller has left.
    if (this.#hasStarted && !this.#permit.context.isAnswered && !this.#handover.isStream)
      this.#letGoOfDrain = this.#host.drain.awaitOrphan();
    tell();
  }
}
