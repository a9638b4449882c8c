import type { TracerProvider } from '@opentelemetry/api';
import { rule, section } from '../config/options.js';
import { type Tracer, tracing } from '../telemetry/records/tracing.js';
import { api, SCOPE } from './peer.js';
import { createTracer } from './tracer.js';

export interface TracingOptions {
  /** Where the spans go. By default, the global provider. */
  tracerProvider?: TracerProvider;
}

const OPTIONS = section<TracingOptions>({
  tracerProvider: rule(
    'a TracerProvider',
    (value) => typeof (value as TracerProvider | null)?.getTracer === 'function',
  ),
});

/** The newest makes the spans. */
let enabled: readonly Tracer[] = [];

function use(tracers: readonly Tracer[]): void {
  enabled = tracers;
  tracing.tracer = tracers.at(-1);
}

/** Traces the requests of every guard and the calls of every cluster in the process. Returns the function that stops it. */
export function enableTracing(options: TracingOptions = {}): () => void {
  const { tracerProvider = api.trace } = OPTIONS.read(options, []);
  const tracer = createTracer({ tracer: tracerProvider.getTracer(SCOPE), propagator: api.propagation });
  use([...enabled, tracer]);
  return () => use(enabled.filter((each) => each !== tracer));
}
