/** Whether the environment asks the proxy for spans. With none of its own, it passes trace headers on as they came. */
import { sleep } from '../runtime/timers.js';
import { tracing } from '../telemetry/records/tracing.js';
import { messageOf } from '../text/printable.js';
import type { Log } from './log.js';

const MAX_FLUSH_MS = 1000;

const variable = (name: string): string | undefined => process.env[`OTEL_${name}`]?.trim().toLowerCase() || undefined;

/** Returns the function that sends the last spans. A wrapped application shares the variables, so none is an error. */
export async function traceIfAsked(log: Log): Promise<() => Promise<void>> {
  const nothing = async (): Promise<void> => {};
  const warn = (problem: unknown): void =>
    log.write('warn', 'spans', {}, `spans are not exported: ${messageOf(problem)}`);
  const endpoint = variable('EXPORTER_OTLP_TRACES_ENDPOINT') ?? variable('EXPORTER_OTLP_ENDPOINT');
  const exporters = variable('TRACES_EXPORTER') ?? (endpoint === undefined ? 'none' : 'otlp');
  if (variable('SDK_DISABLED') === 'true' || exporters === 'none') return nothing;
  const protocol = variable('EXPORTER_OTLP_TRACES_PROTOCOL') ?? variable('EXPORTER_OTLP_PROTOCOL') ?? 'http/protobuf';
  if (!/\botlp\b/.test(exporters) || !/^http\/(protobuf|json)$/.test(protocol)) {
    warn('the proxy has only the exporter otlp, with the protocol http/protobuf or http/json');
    return nothing;
  }
  const spans = (await import('./span-export.js')).startSpanExport(protocol === 'http/json', warn, (words) =>
    log.write('warn', 'spans', {}, `OpenTelemetry: ${messageOf(words)}`),
  );
  tracing.tracer = spans.tracer;
  return () => Promise.race([spans.flush(), sleep(MAX_FLUSH_MS)]);
}
