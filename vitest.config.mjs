import { fileURLToPath } from 'node:url';
import { configDefaults, defineConfig } from 'vitest/config';

/** For tests on a simulated clock, whose results do not depend on when they get the processor. */
const SIMULATED = {
  setupFiles: ['test/support/low-priority.mjs'],
  // They go last for the processor, so on a busy machine any of them can take long.
  testTimeout: 600_000,
  // A simulation makes many short-lived objects, and no core is free to help collect them.
  execArgv: ['--min-semi-space-size=32', '--max-semi-space-size=64', '--single-threaded-gc'],
};

const REAL_TIME = { setupFiles: ['test/support/leave-nothing.mjs'] };

const SEEDED = ['test/sim/{fault-search,marks}.test.mjs'];

// `npm run test:slow` runs the projects whose names begin with "slow", and `npm test` the others. They start in the
// order of their names, so the longest simulations come first and use what the tests in real time leave of the processor.
const LISTED = [
  { name: 'first-seeds', include: SEEDED, ...SIMULATED },
  // These load the package under fake timers, or before anything else has.
  { name: 'own-process', include: ['test/{fake-timers,timers}.test.mjs'], isolate: true },
  {
    name: 'simulated',
    include: [
      'test/{config,policy}/**/*.test.mjs',
      'test/cluster/{attempts,hedging,node-life,placement,properties,recovery,resending,waiting,window}.test.mjs',
      'test/sim/{bursts,chains,engine,leaps,placement,reality,replay,replay-formats,rules,scenario-file,slowdown,tenants}.test.mjs',
    ],
    ...SIMULATED,
  },
  { name: 'slow-more-seeds', include: SEEDED, provide: { hasMoreSeeds: true }, ...SIMULATED },
  {
    // Each of these starts a registry, a browser, a compiler or dozens of processes.
    name: 'slow-programs',
    include: [
      'test/{api-listing,bundles,check-docs,demo-dashboard,demo-stopping}.test.mjs',
      'test/admin/{dashboard,fleet-dashboard,prometheus,workers}.test.mjs',
      'test/discovery/{consul,contract,etcd,kubernetes,registration,slow-news,switches}.test.mjs',
      'test/features/{bullmq,examples}.test.mjs',
      'test/guard/{pm2,rolling-restart}.test.mjs',
      'test/proxy/{rolling,sidecar}.test.mjs',
      'test/sim/{command,replay-command,report}.test.mjs',
    ],
    ...REAL_TIME,
    maxConcurrency: 6,
  },
];

/** Takes every file that is not listed, so a new test needs no entry here. */
const UNLISTED = {
  name: 'real-time',
  include: ['test/**/*.test.mjs'],
  exclude: [...configDefaults.exclude, ...LISTED.flatMap(({ include }) => include)],
  ...REAL_TIME,
};

// The build loads and runs faster than source that the runner has rewritten, but only the scripts are sure to have a
// fresh one. A bare `vitest` imports the source.
const isFreshlyBuilt = /^(test|bench)\b/.test(process.env.npm_lifecycle_event ?? '');
const SOURCE_TO_BUILD = { find: /^(\.\.\/)+src\//, replacement: fileURLToPath(new URL('dist/', import.meta.url)) };

export const project = (test) => ({
  resolve: { alias: isFreshlyBuilt ? [SOURCE_TO_BUILD] : [] },
  test: {
    testTimeout: 60_000,
    hookTimeout: 30_000,
    // Most files would spend longer on starting a process and warming it up than on their tests.
    isolate: false,
    // With more, the tests in real time hold each other up on two cores.
    maxWorkers: 4,
    // Tests on real sockets spend their time waiting, so many of them can share a core.
    maxConcurrency: 12,
    // Node must load all of the build, or a module that is both imported by a test and required would exist twice.
    server: { deps: { external: [/\/dist\/.*\.js$/] } },
    // The tests bring their own authorities, and every Node process would parse the extra ones as it starts.
    env: { NODE_EXTRA_CA_CERTS: '' },
    ...test,
  },
});

export default defineConfig({ test: { projects: [...LISTED, UNLISTED].map(project) } });
