/** Decides whether a guard's requests, or a cluster's calls, are recorded, and takes each record to those who want it. */
import type { CallObserver, CallWatch, ObservedCall } from '../../cluster/observer.js';
import type { ObservedRequest, RequestObserver, RequestWatch } from '../../guard/observer.js';
import { CallRecorder } from './call-recorder.js';
import type { RequestRecord } from './record.js';
import { RequestRecorder } from './request-recorder.js';
import { tracing } from './tracing.js';

export interface RecordSink {
  write(record: RequestRecord, request: ObservedRequest): void;
}

const CUT = { outcome: 'timeout', error: "The drain's deadline cut it" } as const;

export class Recording implements RequestWatch, CallWatch {
  hasListeners = false;
  /** A proxy's access log. */
  sink: RecordSink | undefined;
  /** Set once a guard's drain is over. A request that ends after that was not given up by its caller. */
  hasStopped = false;
  readonly #name: () => string | undefined;
  readonly #emit: (record: RequestRecord) => void;

  constructor(name: () => string | undefined, emit: (record: RequestRecord) => void) {
    this.#name = name;
    this.#emit = emit;
  }

  get isActive(): boolean {
    return this.hasListeners || this.sink !== undefined || tracing.tracer !== undefined;
  }

  observeRequest(request: ObservedRequest): RequestObserver {
    return new RequestRecorder(this.#name(), request, tracing.tracer?.startRequest(request), this.#deliver);
  }

  /** A call that `passesOn` a request becomes a part of that one's record. */
  observeCall(call: ObservedCall, passesOn: object | undefined, now: number): CallObserver {
    const name = this.#name();
    const request = passesOn as RequestRecorder | undefined;
    const span = tracing.tracer?.startCall(name, request?.span);
    const origin = request ?? { at: now, epochMs: Date.now() };
    return new CallRecorder(name, call, now, origin, span, request?.noteCall ?? this.#emit);
  }

  readonly #deliver = (given: RequestRecord, request: ObservedRequest): void => {
    const record = this.hasStopped && given.outcome === 'cancelled' ? { ...given, ...CUT } : given;
    this.sink?.write(record, request);
    if (this.hasListeners) this.#emit(record);
  };
}
