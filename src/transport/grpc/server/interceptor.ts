/** One gRPC call inside a guard: the drain, then the pipeline, and our fields on its answer. */
import { AsyncResource } from 'node:async_hooks';
import type { Metadata, Responder, ServerInterceptor, StatusObject } from '@grpc/grpc-js';
import type { Criticality } from '../../../policy/criticality.js';
import type { Route } from '../../../config/routes.js';
import type { Drain } from '../../../guard/drain.js';
import type { GuardRequest, Refusal } from '../../../guard/gate.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import { type Deadline, Visit } from '../../../guard/permit.js';
import { realClock } from '../../../runtime/clock.js';
import { type RequestContext, runInContext } from '../../../runtime/context.js';
import { ATTEMPT, isToken, REFUSED, SEEN, STATE, targetDigest, withToken } from '../../wire.js';
import { CancelHoldingCall } from './cancel-holding-call.js';
import { HEALTH_SERVICE } from '../health.js';
import { grpc } from '../peer.js';
import { outcomeOfCode, PUSHBACK, textIn, withOwnFields } from '../statuses.js';
import { nextTurn } from '../../../runtime/timers.js';

export interface GrpcGuarded {
  readonly drain: Drain;
  readonly core: { readonly pipeline: Pipeline; readonly observeOnly: boolean };
  readonly passesContext: boolean;
  /** How many calls have not ended. */
  open: number;
  criticalityOf(path: string, metadata: Metadata): Criticality;
  isTrusted(path: string, metadata: Metadata): boolean;
  isExempt(route: Route): boolean;
}

export function interceptorFor(guarded: GrpcGuarded): ServerInterceptor {
  return ({ path, requestStream, responseStream }, call) => {
    if (path.startsWith(HEALTH_SERVICE)) return new grpc.ServerInterceptingCall(call);
    let token: string | undefined;
    let request: GuardRequest;
    let visit: GrpcVisit | undefined;
    let isOpen = false;
    let isTrusted = false;
    const notice = (): Record<string, string> => {
      const state = guarded.drain.phase === 'serving' ? guarded.core.pipeline.notice : 'draining';
      return state === undefined ? {} : withToken({ [STATE]: state }, token);
    };
    const refuse = (reason: string, retryAfterMs?: number): void => {
      const pushback = retryAfterMs !== undefined && { [PUSHBACK]: String(Math.ceil(retryAfterMs)) };
      const seen = token !== undefined && { [SEEN]: targetDigest(call.getHost(), path) };
      call.sendStatus({
        code: reason === 'expired' ? grpc.status.DEADLINE_EXCEEDED : grpc.status.UNAVAILABLE,
        details: `The call was refused: ${reason}`,
        metadata: withOwnFields(undefined, withToken({ ...notice(), [REFUSED]: reason, ...pushback, ...seen }, token)),
      });
    };
    const arrive = (handle: () => void): void => {
      const isExempt = guarded.isExempt(request);
      const terms = {
        isStream: requestStream || responseStream,
        isComplete: !requestStream,
        honoursDeadline: !isExempt && !guarded.core.observeOnly,
      };
      const deadline = { timeLeftMs: Number(call.getDeadline()) - Date.now(), isTrusted };
      visit = new GrpcVisit(guarded, request, deadline, { ...terms, handle, refuse });
      if (isExempt) visit.start();
      else guarded.core.pipeline.arrive(visit);
    };
    const inContext = (work: () => void): void => (visit === undefined ? work() : visit.inContext(work));

    const responder: Responder = {
      start: (next) =>
        next({
          onReceiveMetadata(metadata, pass) {
            // A handler that passed the token on could relay a refusal that we never made.
            token = [textIn(metadata, ATTEMPT)].find(isToken);
            metadata.remove(ATTEMPT);
            if (!guarded.drain.admits()) return refuse('draining');
            isOpen = true;
            guarded.open++;
            isTrusted = Number(call.getDeadline()) < Infinity && guarded.isTrusted(path, metadata);
            request = { method: 'POST', path, criticality: guarded.criticalityOf(path, metadata) };
            if (requestStream) arrive(() => pass(metadata));
            else pass(metadata);
          },
          onReceiveMessage: (message, pass) => inContext(() => pass(message)),
          // With one request, this is what starts the handler. So the time that the request took to come is not counted.
          onReceiveHalfClose: (pass) => (requestStream ? inContext(pass) : arrive(pass)),
          onCancel() {
            if (isOpen) guarded.open--;
            isOpen = false;
          },
        }),
      sendMetadata: (metadata, pass) => pass(withOwnFields(metadata, notice())),
      sendMessage(message, pass) {
        visit?.noteAnswer(undefined);
        pass(message);
      },
      sendStatus(status, pass) {
        visit?.noteAnswer(status.code);
        pass({ ...status, metadata: withOwnFields(status.metadata, notice()) });
      },
    };
    const holding = new CancelHoldingCall(call, (tell) => (visit === undefined ? tell() : visit.noteCancelled(tell)));
    return new grpc.ServerInterceptingCall(holding, responder);
  };
}

interface Handover {
  readonly isStream: boolean;
  /** Whether all of its request has come. */
  readonly isComplete: boolean;
  readonly honoursDeadline: boolean;
  readonly handle: () => void;
  readonly refuse: (reason: string, retryAfterMs?: number) => void;
}

class GrpcVisit extends Visit {
  readonly #guarded: GrpcGuarded;
  readonly #handover: Handover;
  readonly #context: RequestContext;
  /** The handler starts from the scheduler, and must not inherit the async context of whichever call woke that. */
  readonly #arrival = new AsyncResource('WeirgateCall');
  #hasStarted = false;
  /** Set while its cancellation waits for it to start. */
  #tellOfCancel: (() => void) | undefined;
  #letGoOfDrain: (() => void) | undefined;

  constructor(guarded: GrpcGuarded, request: GuardRequest, deadline: Deadline, handover: Handover) {
    super(request, realClock.now(), deadline);
    this.#guarded = guarded;
    this.#handover = handover;
    this.#context = {
      criticality: request.criticality,
      deadline: handover.honoursDeadline ? this.trustedDeadline : Infinity,
      isAnswered: false,
      isClosed: false,
    };
  }

  start(): void {
    // Like an upload, a stream goes at its caller's pace.
    if (this.#handover.isStream && this.stage === 'running') this.#guarded.core.pipeline.noteUploading(this);
    this.#hasStarted = true;
    this.#closeSoonIfCancelled();
    this.#arrival.runInAsyncScope(() => this.inContext(this.#handover.handle));
  }

  refuse({ reason, retryAfterMs }: Refusal): void {
    this.#closeSoonIfCancelled();
    this.#handover.refuse(reason, retryAfterMs);
  }

  inContext(work: () => void): void {
    if (this.#guarded.passesContext) runInContext(this.#context, work);
    else work();
  }

  /** With no code, it is a message. */
  noteAnswer(code: StatusObject['code'] | undefined): void {
    const { pipeline } = this.#guarded.core;
    if (this.#context.isAnswered) return;
    this.#context.isAnswered = true;
    pipeline.noteAnswered(this, code !== undefined && outcomeOfCode(code) === 'failure');
    if (!this.#context.isClosed) return;
    pipeline.noteDone(this);
    this.#letGoOfDrain?.();
  }

  /** grpc-js says this of every call that has ended. One that is complete and waits runs all the same. */
  noteCancelled(tell: () => void): void {
    const { core, drain } = this.#guarded;
    const { isComplete } = this.#handover;
    if (this.stage !== 'waiting' || !isComplete || !core.pipeline.keepsWithoutCaller(this)) return this.#close(tell);
    const letGo = drain.awaitWork();
    this.#tellOfCancel = () => (this.#close(tell), letGo());
  }

  #closeSoonIfCancelled(): void {
    if (this.#tellOfCancel !== undefined) nextTurn(this.#tellOfCancel);
  }

  #close(tell: () => void): void {
    const { core, drain } = this.#guarded;
    this.#context.isClosed = true;
    core.pipeline.noteClosed(this);
    // A stream's handler seldom answers once its caller has left.
    if (this.#hasStarted && !this.#context.isAnswered && !this.#handover.isStream)
      this.#letGoOfDrain = drain.awaitOrphan();
    tell();
  }
}
