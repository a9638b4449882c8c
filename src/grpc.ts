import './runtime/bundled-require.js';

export { createGrpcCluster } from './api/cluster/grpc-cluster.js';
export { createGrpcGuard } from './api/guard/grpc-guard.js';

export type { GrpcCallOptions, GrpcCluster, GrpcClusterOptions } from './api/cluster/grpc-cluster.js';
export type { GrpcCallHead, GrpcGuard, GrpcGuardOptions } from './api/guard/grpc-guard.js';
