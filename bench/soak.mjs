// Runs a real fleet under seeded faults, and checks that no promise is broken and nothing leaks. It needs Linux, where
// all of 127.0.0.0/8 is loopback.
//   npm run soak -- --for 20m --seed 7
import { constants } from 'node:os';
import { parseArgs } from 'node:util';
import { formatDuration, parseDurationMs } from '../dist/config/duration.js';
import { megabytes } from './soak/leaks.mjs';
import { ALLOWANCE_MS } from './soak/ledger.mjs';
import { MIN_SUCCESS, Run } from './soak/run.mjs';
import { Verdict } from './soak/verdict.mjs';

function readFlags() {
  try {
    const { values } = parseArgs({
      options: { for: { type: 'string', default: '10s' }, seed: { type: 'string', default: '1' } },
    });
    const forMs = parseDurationMs(values.for);
    if (!(forMs > 0)) throw new Error(`--for must be a duration such as 20m, but is "${values.for}"`);
    if (!/^\d{1,9}$/.test(values.seed)) throw new Error(`--seed must have 1 to 9 digits, but is "${values.seed}"`);
    return { forMs, seed: Number(values.seed) };
  } catch (error) {
    console.error(error.message);
    process.exit(2);
  }
}

const listOf = (counts) =>
  Object.entries(counts)
    .map(([name, count]) => `${name} ${count}`)
    .join(', ');

function printFigures({ faults, ledger, site, successShare, censuses }) {
  console.log(`faults: ${listOf(faults.met)}`);
  console.log(`${ledger.ended} calls: ${listOf(ledger.outcomes)}`);
  console.log(`${ledger.posts} POSTs ran, and ${site.addressesUsed} addresses were used`);
  console.log(`success under faults: ${successShare.toFixed(3)} (at least ${MIN_SUCCESS})`);
  console.log(`latest call: ${ledger.latestMs} ms past its time, less stalls (at most ${ALLOWANCE_MS})`);
  for (const { name, before, after } of censuses) {
    const counts = ['sockets', 'timers', 'entries'].map((what) => `${what} ${before[what]} -> ${after[what]}`);
    console.log(
      `${name}: heap ${megabytes(before.heapBytes)} -> ${megabytes(after.heapBytes)} MiB, ${counts.join(', ')}`,
    );
  }
}

const { forMs, seed } = readFlags();
// A signal's default would skip the exit hooks, which end the processes and remove the files.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
  process.on(signal, () => process.exit(128 + constants.signals[signal]));

console.log(`soak with seed ${seed}, and faults for ${formatDuration(forMs)}`);
const verdict = new Verdict();
const run = new Run(seed, verdict);
// A fault that waits for its turn has nobody awaiting it yet.
process.on('unhandledRejection', (error) => verdict.abandon('quiet', error.message));
const isComplete = await Promise.race([
  run.perform(forMs).then(
    () => true,
    (error) => verdict.fail('quiet', error.message),
  ),
  verdict.abandoned,
]);
printFigures(run);
console.log(verdict.lines(isComplete).join('\n'));
if (!verdict.isClean) console.log(`the proxies' access logs are in ${run.site.keepFiles()}`);
console.log(`${verdict.isClean ? 'passed' : 'FAILED'} in ${Math.round(performance.now() / 1000)} s with seed ${seed}`);
process.exit(verdict.isClean ? 0 : 1);
