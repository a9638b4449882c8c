/** `weirgate status`: shows what one admin endpoint says, or a whole fleet, once or every second. */
import { setTimeout as sleep } from 'node:timers/promises';
import { adminSettings } from '../../admin/options.js';
import { ENDPOINT_RULE } from '../../config/endpoint.js';
import { isNodeSource } from '../../discovery/targets.js';
import { watchForInterruption } from '../../terminal/interruption.js';
import { Terminal } from '../../terminal/terminal.js';
import { asUsageError, named, UsageError } from '../../terminal/usage-error.js';
import { messageOf, printable } from '../../text/printable.js';
import { readDuration } from '../duration-flag.js';
import { fetchStatus } from './fetch-status.js';
import { MAX_PROCESSES, Survey } from './fleet/survey.js';
import { fleetLines } from './fleet/text.js';
import { REFRESH_MS, show, type ShowFlags } from './show.js';
import { readTarget } from './target.js';
import { statusLines } from './text.js';

export interface StatusFlags extends ShowFlags {
  readonly timeout?: string;
  readonly port?: string;
  readonly dashboard?: string | true;
}

const MAX_LIMIT_MS = 3_600_000;
const DASHBOARD_PORT = '9900';

export async function runStatus(addresses: readonly string[], flags: StatusFlags): Promise<void> {
  const limitMs = readDuration('--timeout', flags.timeout ?? '5s');
  if (!(limitMs >= 1 && limitMs <= MAX_LIMIT_MS)) throw new UsageError('--timeout must be from 1ms to 1h');
  const hasSource = addresses.some(isNodeSource);
  if (hasSource && addresses.length > 1) throw new UsageError('A source must be the only address');
  if (addresses.length > MAX_PROCESSES) throw new UsageError(`There can be up to ${MAX_PROCESSES} addresses`);
  if (flags.port !== undefined && !(hasSource && /^[1-9]\d*$/.test(flags.port) && Number(flags.port) < 2 ** 16))
    throw new UsageError('--port must be from 1 to 65535, and goes with a source');
  const signal = watchForInterruption();
  const survey = new Survey(limitMs, signal);
  try {
    if (hasSource) await survey.follow(addresses[0]!, flags.port === undefined ? undefined : Number(flags.port));
    else if (addresses.length > 1 || flags.dashboard !== undefined)
      survey.list(addresses.length === 0 ? [readTarget()] : addresses.map((address) => readTarget(address)));
    else return await showProcess(addresses[0], limitMs, flags, signal);
    await (flags.dashboard === undefined
      ? showFleet(survey, flags, signal)
      : keepDashboard(survey, flags.dashboard, signal));
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    survey.stop();
  }
}

function showProcess(
  address: string | undefined,
  limitMs: number,
  flags: ShowFlags,
  signal: AbortSignal,
): Promise<void> {
  const target = readTarget(address);
  const read = (): ReturnType<typeof fetchStatus> =>
    fetchStatus(target, limitMs, signal).catch((error: unknown) => {
      throw new Error(printable(`${target.url}: ${messageOf(error)}`));
    });
  return show({ read, linesOf: statusLines }, flags, signal);
}

async function showFleet(survey: Survey, flags: ShowFlags, signal: AbortSignal): Promise<void> {
  // One who watches would rather see the others move than wait for a silent process.
  const refresh = (): Promise<void> =>
    flags.watch ? Promise.race([survey.refresh(), sleep(REFRESH_MS)]) : survey.refresh();
  const read = (): Promise<Survey['fleet']> => refresh().then(() => (signal.throwIfAborted(), survey.fleet));
  await show({ read, linesOf: fleetLines }, flags, signal);
  if (survey.fleet.processes.every(({ level }) => level === 'silent')) process.exitCode ??= 1;
}

async function keepDashboard(survey: Survey, address: string | true, signal: AbortSignal): Promise<void> {
  const flag = ['--dashboard'];
  const settings = named(() =>
    adminSettings(ENDPOINT_RULE.read(address === true ? DASHBOARD_PORT : address, flag), undefined, flag),
  );
  const { serveFleet } = await import('./fleet/dashboard.js');
  const server = await serveFleet(survey, settings).catch((error: unknown) =>
    Promise.reject(asUsageError(error) as Error),
  );
  new Terminal(process.stdout).print(`The fleet's dashboard is at ${server.url}`, 'Press Ctrl-C to stop.');
  try {
    for (;;) {
      void survey.refresh();
      await sleep(REFRESH_MS, undefined, { signal });
    }
  } finally {
    await server.close();
  }
}
