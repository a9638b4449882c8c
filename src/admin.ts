import './runtime/bundled-require.js';

export { registerMetrics } from './admin/metrics/metrics.js';
export { startAdmin } from './admin/server.js';

export type { MetricsRegistry } from './admin/metrics/metrics.js';
export type { AdminOptions } from './admin/options.js';
export type { Admin } from './admin/server.js';
export type { Status } from './admin/status.js';
export type { Parts } from './admin/watched.js';
