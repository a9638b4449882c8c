import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.mjs'],
    testTimeout: 60_000,
    hookTimeout: 30_000,
    maxWorkers: 2,
    // Tests on real sockets spend their time waiting, so many of them can share a core.
    maxConcurrency: 12,
  },
});
