import { loadPeers } from '../../runtime/peers.js';

export const { '@grpc/grpc-js': grpc } = loadPeers('weirgate/grpc', {
  '@grpc/grpc-js': () => require('@grpc/grpc-js') as typeof import('@grpc/grpc-js'),
});
