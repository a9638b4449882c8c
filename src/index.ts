import './runtime/bundled-require.js';

export { createBreaker } from './api/breaker.js';
export { createCluster } from './api/cluster/cluster.js';
export { createGuard } from './api/guard/guard.js';
export { createMemoryQueue } from './api/features/memory-queue.js';
export { createThrottle } from './api/throttle.js';
export { RefusedError, TimeoutError } from './policy/errors.js';

export type { Breaker, BreakerEvents, BreakerOptions, BreakerRunOptions, BreakerSnapshot } from './api/breaker.js';
export type { ClusterEvents, ClusterSnapshot } from './api/cluster/engine.js';
export type { NodeContext } from './api/cluster/run.js';
export type { CallOptions, Cluster, ClusterOptions } from './api/cluster/cluster.js';
export type { GuardEvents, GuardSnapshot } from './api/guard/core.js';
export type { Deferrable, DeferOptions } from './api/features/defer.js';
export type { DependencyOptions } from './api/guard/breaker.js';
export type { Feature, FeatureOptions } from './api/features/features.js';
export type { Guard } from './api/guard/lifecycle.js';
export type { GuardOptions } from './api/guard/guard.js';
export type { MemoryQueueOptions } from './api/features/memory-queue.js';
export type {
  Throttle,
  ThrottleEvents,
  ThrottleOptions,
  ThrottleRunOptions,
  ThrottleSnapshot,
} from './api/throttle.js';
export type { WorkContext } from './api/work.js';
export type { NodeSnapshot } from './cluster/snapshot.js';
export type { Criticality } from './policy/criticality.js';
export type { RefusalReason } from './policy/errors.js';
export type { BreakerHold, Hold } from './policy/hold.js';
export type { Answer, Outcome } from './policy/outcomes.js';
export type { NodeSource } from './discovery/registry.js';
export type { DrainReport } from './guard/drain.js';
export type { JobQueue, TakenJob } from './guard/features/job-queue.js';
export type { RequestHead } from './transport/http/server/downstream.js';
export type { ClusterDispatcher } from './transport/http/client/dispatcher.js';
export type { AttemptRecord, RequestRecord } from './telemetry/records/record.js';
