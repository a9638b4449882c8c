/** `weirgate sim --replay`. */
import { basename } from 'node:path';
import { FileError } from '../../../config/files/read.js';
import type { Unit } from '../../../sim/replay/log/entry.js';
import { readLog } from '../../../sim/replay/log/read.js';
import { STANDARD_INPUT } from '../../../sim/replay/log/text.js';
import { replayPage } from '../../../sim/replay/page.js';
import { type Replay, replay, type ReplayOptions, type Trial } from '../../../sim/replay/replay.js';
import { toJson } from '../../../sim/report/json.js';
import { MAX } from '../../../sim/scenario-size.js';
import type { RunResult } from '../../../sim/simulation.js';
import { UsageError } from '../../../terminal/usage-error.js';
import { shown } from '../../../text/shown.js';
import { readDuration } from '../../duration-flag.js';
import { readSeed, type SimFlags } from '../flags.js';
import { print } from '../output.js';
import { barOf, Progress, runWith } from '../progress.js';
import { checkReportPath, writeReport } from '../report-file.js';
import { replayText } from './text.js';

const MAX_WORKERS = 100_000;
const MAX_DURATION_MS = 600_000;

export async function runReplay(typed: string, flags: SimFlags): Promise<void> {
  const path = typed === '-' ? STANDARD_INPUT : typed;
  const options = readOptions(flags);
  const progress = new Progress(process.stderr, () => performance.now());
  let result: Replay;
  try {
    const reading = await readLog(path, (share) => progress.update(() => `Reading   ${barOf(share)}`), flags.service);
    if (flags.report !== undefined) checkReportPath(flags.report, { path, kind: 'log' });
    result = await replay(reading, options, (simulation, part, parts) =>
      runWith(progress, simulation, (share) => `Replaying ${barOf((part + share) / parts)}`),
    );
  } catch (error) {
    throw error instanceof FileError ? new UsageError(error.message) : error;
  } finally {
    progress.clear();
  }
  try {
    await print(flags.json ? replayJson(result) : replayText(result));
  } finally {
    if (flags.report !== undefined) writeReport(flags.report, replayPage(result, basename(path)));
  }
}

function readOptions(flags: SimFlags): ReplayOptions {
  const count = (flag: string, typed: string | undefined, most: number): number | undefined => {
    if (typed === undefined || (/^\s*[1-9]\d*\s*$/.test(typed) && Number(typed) <= most))
      return typed === undefined ? typed : Number(typed);
    throw new UsageError(`${flag} must be a whole number from 1 to ${most}, but is ${shown(typed)}`);
  };
  const duration = (flag: string, typed: string | undefined): number | undefined => {
    const ms = typed === undefined ? typed : readDuration(flag, typed);
    if (ms === undefined || (ms > 0 && ms <= MAX_DURATION_MS)) return ms;
    throw new UsageError(`${flag} must be above 0, and at most 10m`);
  };
  return {
    seed: readSeed(flags.seed),
    nodes: count('--nodes', flags.nodes, MAX.nodes),
    workers: count('--workers', flags.workers, MAX_WORKERS),
    timeoutMs: duration('--timeout', flags.timeout),
    serviceMs: duration('--service-time', flags.serviceTime),
    unit: flags.durationUnit as Unit | undefined,
  };
}

function replayJson({ asLogged, loss, unreadable, ...rest }: Replay): string {
  const figures = ({
    calls,
    good,
    refused,
    timedOut,
    failed,
    medianMs,
    p99Ms,
    series: { stepMs, offered, goodput },
  }: RunResult): object => ({
    calls,
    served: good,
    refused,
    timedOut,
    failed,
    medianMs,
    p99Ms,
    series: { stepMs, offered, goodput },
  });
  const sides = (trial: Trial): object => ({ without: figures(trial.without), with: figures(trial.with) });
  return toJson({
    ...rest,
    unreadable: unreadable ?? null,
    asLogged: sides(asLogged),
    loss: loss ? { nodes: loss.nodes, ...sides(loss) } : null,
  });
}
