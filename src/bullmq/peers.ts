/** Loads the optional peers, or says which to install. */

const missing = ['bullmq', 'ioredis'].filter((name) => {
  try {
    require.resolve(name);
    return false;
  } catch {
    return true;
  }
});

if (missing.length > 0) {
  throw new Error(`weirgate/bullmq needs packages that are not installed. Run: npm install ${missing.join(' ')}`);
}

export const bullmq = require('bullmq') as typeof import('bullmq');
export const ioredis = require('ioredis') as typeof import('ioredis');
