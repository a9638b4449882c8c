import { loadPeers } from '../runtime/peers.js';

export const { bullmq, ioredis } = loadPeers('weirgate/bullmq', {
  bullmq: () => require('bullmq') as typeof import('bullmq'),
  ioredis: () => require('ioredis') as typeof import('ioredis'),
});
