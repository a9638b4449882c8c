import './runtime/bundled-require.js';

export { createGrpcCluster } from './api/grpc-cluster.js';
export { createGrpcGuard } from './api/grpc-guard.js';

export type { GrpcCluster, GrpcClusterOptions } from './api/grpc-cluster.js';
export type { GrpcCallHead, GrpcGuard, GrpcGuardOptions } from './api/grpc-guard.js';
