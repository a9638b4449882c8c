import './runtime/bundled-require.js';

export { enableMetrics } from './opentelemetry/metrics.js';
export { enableTracing } from './opentelemetry/tracing.js';

export type { MetricsOptions } from './opentelemetry/metrics.js';
export type { TracingOptions } from './opentelemetry/tracing.js';
