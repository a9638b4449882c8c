import { fileURLToPath } from 'node:url';
import { configDefaults, defineConfig } from 'vitest/config';

// The files under load take turns on one worker, while the marks use what they leave of the processor.
const QUIET_STAGE = { sequence: { groupOrder: 1 }, maxWorkers: 2 };
// Three files keep two cores busy while one waits. With more, the tests in real time hold each other up.
const BUSY_STAGE = { sequence: { groupOrder: 2 }, maxWorkers: 3 };

/** For tests on a simulated clock, whose results do not depend on when they get the processor. */
const IN_BACKGROUND = {
  setupFiles: ['test/support/low-priority.mjs'],
  // A simulation makes many short-lived objects, and no core is free to help collect them.
  execArgv: ['--min-semi-space-size=32', '--max-semi-space-size=64', '--single-threaded-gc'],
};

// Within a stage, projects start in the order of their names. The longest files have projects that sort early, so that
// none runs on alone at the end.
const LISTED = [
  { name: 'marks', include: ['test/sim/marks.test.mjs'], ...QUIET_STAGE, ...IN_BACKGROUND },
  {
    // These send real load or bursts and count what is served, which a busy neighbour would change.
    name: 'under-load',
    include: [
      'test/guard/{drain,overload,refusals,spare-capacity}.test.mjs',
      'test/http/recovery.test.mjs',
      'test/demo.test.mjs',
    ],
    ...QUIET_STAGE,
  },
  { name: 'deploy-with-late-news', include: ['test/discovery/slow-news.test.mjs'], ...BUSY_STAGE },
  { name: 'fault-search', include: ['test/sim/fault-search.test.mjs'], ...BUSY_STAGE, ...IN_BACKGROUND },
  {
    name: 'simulated',
    include: [
      'test/{config,policy}/**/*.test.mjs',
      'test/cluster/{attempts,node-life,properties,recovery,resending,waiting,window}.test.mjs',
      'test/guard/{admission-model,dependency,out-of-order,own-breaker,permit,queue-proof,swamped,timing}.test.mjs',
      'test/sim/{command,engine,leaps,reality,scenario-file,slowdown}.test.mjs',
    ],
    ...BUSY_STAGE,
    ...IN_BACKGROUND,
  },
];

/** Takes every file that is not listed, so a new test needs no entry here. */
const REAL_TIME = {
  name: 'real-time',
  include: ['test/**/*.test.mjs'],
  exclude: [...configDefaults.exclude, ...LISTED.flatMap(({ include }) => include)],
  ...BUSY_STAGE,
};

// The build loads and runs faster than source that the runner has rewritten, but only `npm test` is sure to have a
// fresh one. A bare `vitest` imports the source.
const isFreshlyBuilt = process.env.npm_lifecycle_event === 'test';
const SOURCE_TO_BUILD = { find: /^(\.\.\/)+src\//, replacement: fileURLToPath(new URL('dist/', import.meta.url)) };

const project = (test) => ({
  resolve: { alias: isFreshlyBuilt ? [SOURCE_TO_BUILD] : [] },
  test: {
    testTimeout: 60_000,
    hookTimeout: 30_000,
    // Tests on real sockets spend their time waiting, so many of them can share a core.
    maxConcurrency: 12,
    // Node must load all of the build, or a module that is both imported by a test and required would exist twice.
    server: { deps: { external: [/\/dist\/.*\.js$/] } },
    // The tests bring their own authorities, and every Node process would parse the extra ones as it starts.
    env: { NODE_EXTRA_CA_CERTS: '' },
    ...test,
  },
});

export default defineConfig({ test: { projects: [...LISTED, REAL_TIME].map(project) } });
