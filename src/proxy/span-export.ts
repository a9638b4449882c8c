/**
 * Exports the proxy's spans, as the standard `OTEL_` variables say. The build bundles OpenTelemetry's SDK into this file,
 * so that nobody has to install it, and only a proxy that is asked for spans loads it.
 */
import { diag, DiagLogLevel } from '@opentelemetry/api';
import { setGlobalErrorHandler, W3CTraceContextPropagator } from '@opentelemetry/core';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { SCOPE } from '../opentelemetry/peer.js';
import { createTracer } from '../opentelemetry/tracer.js';
import type { Tracer } from '../telemetry/records/tracing.js';

export interface SpanExport {
  readonly tracer: Tracer;
  flush(): Promise<void>;
}

/** `onFailure` hears of spans that were lost, and `warn` of all else that the SDK has to say. */
export function startSpanExport(
  isJson: boolean,
  onFailure: (problem: string) => void,
  warn: (words: string) => void,
): SpanExport {
  const ignore = (): void => {};
  // Node's message for a bad header would quote the collector's token.
  const fail = (error: unknown): void => {
    const { code, message } = error as { code?: string | number; message?: string };
    onFailure(typeof code === 'string' ? code : (message ?? String(error)));
  };
  setGlobalErrorHandler(fail);
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'weirgate' }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(isJson ? new JsonExporter() : new ProtobufExporter())],
  });
  return {
    tracer: createTracer({ tracer: provider.getTracer(SCOPE), propagator: new W3CTraceContextPropagator() }),
    flush: () => provider.shutdown().catch(fail),
  };
}
