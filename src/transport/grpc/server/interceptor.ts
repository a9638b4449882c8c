/** Hands each gRPC call to the guard's pipeline, and puts our fields on its answer. */
import type { Metadata, Responder, ServerInterceptor } from '@grpc/grpc-js';
import type { Criticality } from '../../../policy/criticality.js';
import type { Route } from '../../../config/routes.js';
import type { Tenant } from '../../../config/tenants.js';
import type { Drain } from '../../../guard/drain.js';
import type { ObservedRequest, RequestObserver, RequestWatch } from '../../../guard/observer.js';
import type { Pipeline } from '../../../guard/pipeline.js';
import { isInstrumented } from '../../instrumented.js';
import { ATTEMPT, isToken, REFUSED, SEEN, STATE, targetDigest, withToken } from '../../wire.js';
import { CancelHoldingCall } from './cancel-holding-call.js';
import { grpc } from '../peer.js';
import { GrpcRequest } from './request.js';
import { textIn, withOwnFields } from '../metadata.js';
import { codeOfRefusal, HEALTH_SERVICE, PUSHBACK } from '../wire.js';

export interface GrpcGuarded {
  readonly drain: Drain;
  readonly core: { readonly pipeline: Pipeline };
  readonly watch: RequestWatch;
  readonly passesContext: boolean;
  /** How many calls have not ended. */
  open: number;
  criticalityOf(path: string, metadata: Metadata): Criticality;
  tenantOf(path: string, metadata: Metadata): Tenant | undefined;
  isTrusted(path: string, metadata: Metadata): boolean;
  isExempt(route: Route): boolean;
}

function observed(path: string, metadata: Metadata): ObservedRequest {
  return {
    method: 'POST',
    path,
    isMethod: true,
    target: path,
    client: undefined,
    isInstrumented: isInstrumented(grpc.Server.prototype, 'register'),
    header: (name) => textIn(metadata, name),
    setHeader: (name, value) => metadata.set(name, value),
  };
}

export function interceptorFor(guarded: GrpcGuarded): ServerInterceptor {
  return ({ path, requestStream, responseStream }, call) => {
    if (path.startsWith(HEALTH_SERVICE)) return new grpc.ServerInterceptingCall(call);
    let token: string | undefined;
    let request: GrpcRequest | undefined;
    /** Set for a call with one request, until all of that has come. */
    let whenComplete: ((handle: () => void) => void) | undefined;
    let isOpen = false;
    let observer: RequestObserver | undefined;
    const noteEnd = (grpcStatus: number | undefined): void =>
      observer?.onEnd({ status: undefined, grpcStatus, isWhole: grpcStatus !== undefined });
    const notice = (): Record<string, string> => {
      const state = guarded.drain.phase === 'serving' ? guarded.core.pipeline.notice : 'draining';
      return state === undefined ? {} : withToken({ [STATE]: state }, token);
    };
    const refuse = (reason: string, retryAfterMs?: number): void => {
      const pushback = retryAfterMs !== undefined && { [PUSHBACK]: String(Math.ceil(retryAfterMs)) };
      const seen = token !== undefined && { [SEEN]: targetDigest(call.getHost(), path) };
      call.sendStatus({
        code: codeOfRefusal(reason),
        details: `The call was refused: ${reason}`,
        metadata: withOwnFields(undefined, withToken({ ...notice(), [REFUSED]: reason, ...pushback, ...seen }, token)),
      });
      observer?.noteRefusal(reason, false);
      noteEnd(codeOfRefusal(reason));
    };
    const read = (
      metadata: Metadata,
      pass: (metadata: Metadata) => void,
      next: (request: GrpcRequest) => void,
    ): void => {
      isOpen = true;
      guarded.open++;
      const isTrusted = Number(call.getDeadline()) < Infinity && guarded.isTrusted(path, metadata);
      const route = { method: 'POST', path, criticality: guarded.criticalityOf(path, metadata) };
      const tenant = guarded.tenantOf(path, metadata);
      const shape = { isStream: requestStream || responseStream, isComplete: !requestStream };
      const arrive = (handle: () => void): void => {
        const deadline = { timeLeftMs: Number(call.getDeadline()) - Date.now(), isTrusted };
        const head = { ...route, deadline, tenant, observer, isExempt: guarded.isExempt(route) };
        next((request = new GrpcRequest(guarded, head, { ...shape, handle, refuse })));
      };
      if (requestStream) return arrive(() => pass(metadata));
      whenComplete = arrive;
      pass(metadata);
    };
    const inContext = (work: () => void): void => (request === undefined ? work() : request.inContext(work));

    const responder: Responder = {
      start: (next) =>
        next({
          onReceiveMetadata(metadata, pass) {
            // A handler that passed the token on could relay a refusal that we never made.
            token = [textIn(metadata, ATTEMPT)].find(isToken);
            metadata.remove(ATTEMPT);
            if (guarded.watch.isActive) observer = guarded.watch.observeRequest(observed(path, metadata));
            guarded.core.pipeline.admit({
              refuseForDrain: () => refuse('draining'),
              read: (goOn) => read(metadata, pass, goOn),
            });
          },
          onReceiveMessage: (message, pass) => inContext(() => pass(message)),
          // With one request, this is what starts the handler. So the time that the request took to come is not counted.
          onReceiveHalfClose: (pass) => (requestStream ? inContext(pass) : whenComplete?.(pass)),
          onCancel() {
            if (isOpen) guarded.open--;
            isOpen = false;
            noteEnd(undefined);
          },
        }),
      sendMetadata: (metadata, pass) => pass(withOwnFields(metadata, notice())),
      sendMessage(message, pass) {
        request?.noteAnswer(undefined);
        pass(message);
      },
      sendStatus(status, pass) {
        request?.noteAnswer(status.code);
        noteEnd(status.code);
        pass({ ...status, metadata: withOwnFields(status.metadata, notice()) });
      },
    };
    const holding = new CancelHoldingCall(call, (tell) =>
      request === undefined ? tell() : request.noteCancelled(tell),
    );
    return new grpc.ServerInterceptingCall(holding, responder);
  };
}
