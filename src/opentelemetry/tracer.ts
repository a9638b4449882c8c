/** Spans for requests, calls, waits and attempts. Where another instrumentation makes a server's or a client's, we make none. */
import type { Attributes, Context, Span, TextMapPropagator, Tracer as ApiTracer } from '@opentelemetry/api';
import type { ObservedRequest } from '../guard/observer.js';
import { routeNameOf } from '../policy/queue/route-table.js';
import type { AttemptRecord, RequestRecord } from '../telemetry/records/record.js';
import type { AttemptSpan, CallSpan, RequestSpan, Tracer } from '../telemetry/records/tracing.js';
import { errorTypeOf, ofAnswer, ofArrival, ofAttempt, ofRecord } from './attributes.js';
import { api } from './peer.js';

const { context, SpanKind, trace } = api;

export interface Sdk {
  readonly tracer: ApiTracer;
  readonly propagator: Pick<TextMapPropagator, 'inject' | 'extract'>;
}

/** Every request spends a moment on its way through the queue, which is not worth a span. */
const MIN_WAIT_MS = 1;
/** The SDK's own key, under which it makes no spans. */
const SUPPRESSED = api.createContextKey('OpenTelemetry SDK Context Key SUPPRESS_TRACING');
const GETTER = { keys: (): string[] => [], get: (request: ObservedRequest, name: string) => request.header(name) };
const SETTER = { set: (request: ObservedRequest, name: string, value: string) => request.setHeader(name, value) };

export function createTracer(sdk: Sdk): Tracer {
  return {
    startRequest: (request) =>
      request.isInstrumented ? new SharedRequest(sdk, request) : new OwnRequest(sdk, request),
    startCall: (name, parent) =>
      new TracedCall(sdk, name, (parent as OwnRequest | undefined)?.inside ?? context.active()),
    untraced: (work) => context.with(api.ROOT_CONTEXT.setValue(SUPPRESSED, true), work),
  };
}

/** Made once the wait is over, since only then is it known to have been one. */
function addWait({ tracer }: Sdk, parent: Context, ms: number): Span | undefined {
  if (ms < MIN_WAIT_MS) return undefined;
  const now = performance.now();
  const span = tracer.startSpan('weirgate wait', { startTime: now - ms }, parent);
  span.end(now);
  return span;
}

const idOf = (spanContext: ReturnType<typeof trace.getSpanContext>): string | undefined =>
  spanContext !== undefined && trace.isSpanContextValid(spanContext) ? spanContext.traceId : undefined;

class OpenSpan {
  readonly inside: Context;
  protected readonly sdk: Sdk;
  protected readonly span: Span;

  constructor(sdk: Sdk, parent: Context, name: string, options: Parameters<ApiTracer['startSpan']>[1]) {
    this.sdk = sdk;
    this.span = sdk.tracer.startSpan(name, options, parent);
    this.inside = trace.setSpan(parent, this.span);
  }

  get traceId(): string | undefined {
    return idOf(this.span.spanContext());
  }

  run<Result>(work: () => Result): Result {
    return context.with(this.inside, work);
  }

  noteWait(ms: number): void {
    addWait(this.sdk, this.inside, ms);
  }

  protected close(attributes: Attributes, errorType: string | undefined): void {
    this.span.setAttributes(attributes);
    if (errorType !== undefined) this.span.setStatus({ code: api.SpanStatusCode.ERROR, message: errorType });
    this.span.end();
  }
}

const callersContext = ({ propagator }: Sdk, request: ObservedRequest): Context =>
  propagator.extract(api.ROOT_CONTEXT, request, GETTER);

class OwnRequest extends OpenSpan implements RequestSpan {
  #hasStarted = false;

  constructor(sdk: Sdk, request: ObservedRequest, startTime?: number) {
    const attributes = ofArrival(request);
    // A name from the path would give a scanner as many names as it likes.
    const name = request.isMethod === true ? routeNameOf(request) : String(attributes['http.request.method']);
    super(sdk, callersContext(sdk, request), name.replace(/^\//, ''), { kind: SpanKind.SERVER, attributes, startTime });
  }

  override noteWait(ms: number): void {
    this.#hasStarted = true;
    super.noteWait(ms);
  }

  end(record: RequestRecord): void {
    if (!this.#hasStarted) this.noteWait(record.durationMs);
    this.close({ ...ofRecord(record), ...ofAnswer(record) }, errorTypeOf(record));
  }
}

/** The other instrumentation sees a request only once it starts. So its wait is ours to show, and all of one that never does. */
class SharedRequest implements RequestSpan {
  readonly #sdk: Sdk;
  readonly #request: ObservedRequest;
  readonly #arrivedAt = performance.now();
  #hasStarted = false;
  #wait: Span | undefined;
  #own: OwnRequest | undefined;

  constructor(sdk: Sdk, request: ObservedRequest) {
    this.#sdk = sdk;
    this.#request = request;
  }

  /** For once it is over. */
  get traceId(): string | undefined {
    return this.#hasStarted ? idOf(this.#wait?.spanContext()) : this.#unstarted.traceId;
  }

  get #unstarted(): OwnRequest {
    return (this.#own ??= new OwnRequest(this.#sdk, this.#request, this.#arrivedAt));
  }

  noteWait(ms: number): void {
    this.#hasStarted = true;
    const callers = callersContext(this.#sdk, this.#request);
    const wait = (this.#wait = addWait(this.#sdk, callers, ms));
    // With no trace from its caller, the wait and the handler would each start one.
    if (wait !== undefined && trace.getSpanContext(callers) === undefined)
      this.#sdk.propagator.inject(trace.setSpan(callers, wait), this.#request, SETTER);
  }

  run<Result>(work: () => Result): Result {
    return work();
  }

  end(record: RequestRecord): void {
    if (!this.#hasStarted) this.#unstarted.end(record);
  }
}

class TracedCall extends OpenSpan implements CallSpan {
  /** The caller's HTTP or gRPC client has a span for this call, and has put that into the headers. */
  readonly #isInClient: boolean;

  constructor(sdk: Sdk, name: string | undefined, parent: Context) {
    super(sdk, parent, name === undefined ? 'weirgate call' : `weirgate call ${name}`, {});
    this.#isInClient = (trace.getSpan(parent) as { kind?: unknown } | undefined)?.kind === SpanKind.CLIENT;
  }

  startAttempt(earlier: number, isOwnWork: boolean): AttemptSpan {
    return new TracedAttempt(this.sdk, this.inside, earlier, !isOwnWork && !this.#isInClient);
  }

  end(record: RequestRecord): void {
    this.close(ofRecord(record), errorTypeOf(record));
  }
}

class TracedAttempt extends OpenSpan implements AttemptSpan {
  readonly fields: Record<string, string> = {};

  constructor(sdk: Sdk, parent: Context, earlier: number, isClient: boolean) {
    super(sdk, parent, 'weirgate attempt', {
      kind: isClient ? SpanKind.CLIENT : SpanKind.INTERNAL,
      attributes: earlier === 0 ? {} : { 'http.request.resend_count': earlier },
    });
    const set = (fields: Record<string, string>, name: string, value: string): string =>
      (fields[name.toLowerCase()] = value);
    if (isClient) sdk.propagator.inject(this.inside, this.fields, { set });
  }

  end(record: AttemptRecord): void {
    this.close(ofAttempt(record), errorTypeOf(record));
  }
}
