/**
 * Exports the proxy's spans, as the standard `OTEL_` variables say. The build bundles OpenTelemetry's SDK into this file,
 * so that nobody has to install it, and only a proxy that is asked for spans loads it.
 */
import { diag, DiagLogLevel } from '@opentelemetry/api';
import { W3CTraceContextPropagator } from '@opentelemetry/core';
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

export function startSpanExport(isJson: boolean, warn: (problem: string) => void): SpanExport {
  const ignore = (): void => {};
  diag.setLogger({ error: warn, warn, info: ignore, debug: ignore, verbose: ignore }, DiagLogLevel.WARN);
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ 'service.name': 'weirgate' }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(isJson ? new JsonExporter() : new ProtobufExporter())],
  });
  return {
    tracer: createTracer({ tracer: provider.getTracer(SCOPE), propagator: new W3CTraceContextPropagator() }),
    flush: () => provider.shutdown(),
  };
}
