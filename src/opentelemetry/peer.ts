import { loadPeers } from '../runtime/peers.js';

export const { '@opentelemetry/api': api } = loadPeers('weirgate/opentelemetry', {
  '@opentelemetry/api': () => require('@opentelemetry/api') as typeof import('@opentelemetry/api'),
});

/** The name of the tracer and of the meter. */
export const SCOPE = 'weirgate';
