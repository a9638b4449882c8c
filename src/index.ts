import './runtime/bundled-require.js';

export { createBreaker } from './api/breaker.js';
export { createCluster } from './api/cluster.js';
export { createGuard } from './api/guard.js';
export { createMemoryQueue } from './api/memory-queue.js';
export { createThrottle } from './api/throttle.js';
export { RefusedError, TimeoutError } from './core/errors.js';

export type { Breaker, BreakerEvents, BreakerOptions, BreakerRunOptions, BreakerSnapshot } from './api/breaker.js';
export type { ClusterEvents, ClusterSnapshot } from './api/cluster-engine.js';
export type { NodeContext } from './api/cluster-run.js';
export type { CallOptions, Cluster, ClusterOptions } from './api/cluster.js';
export type { GuardEvents, GuardSnapshot } from './api/defences.js';
export type { Deferrable, DeferOptions } from './api/feature-defer.js';
export type { DependencyOptions } from './api/guard-breaker.js';
export type { Feature, FeatureOptions } from './api/guard-features.js';
export type { Guard } from './api/guard-life.js';
export type { GuardOptions } from './api/guard.js';
export type { MemoryQueueOptions } from './api/memory-queue.js';
export type {
  Throttle,
  ThrottleEvents,
  ThrottleOptions,
  ThrottleRunOptions,
  ThrottleSnapshot,
} from './api/throttle.js';
export type { WorkContext } from './api/work.js';
export type { NodeSnapshot } from './cluster/snapshot.js';
export type { Criticality } from './core/criticality.js';
export type { RefusalReason } from './core/errors.js';
export type { BreakerHold, Hold } from './core/hold.js';
export type { Answer, Outcome } from './core/outcomes.js';
export type { NodeSource } from './discovery/registry.js';
export type { DrainReport } from './guard/drain.js';
export type { JobQueue, TakenJob } from './guard/job-queue.js';
export type { ClusterDispatcher } from './http/dispatcher.js';
