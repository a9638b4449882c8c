/** `weirgate demo`: joins the fleets, the load, the story and the screen, and cleans up however it ends. */
import { createCluster } from '../index.js';
import { watchForInterruption } from '../terminal/interruption.js';
import { Terminal } from '../terminal/terminal.js';
import { type Caller, clusterCaller, roundRobinCaller } from './callers.js';
import { ignoreOutsideSettings } from './environment.js';
import { Fleet } from './fleet.js';
import { Ledger } from './ledger.js';
import { type Load, startLoad } from './load.js';
import { findFreePorts } from './ports.js';
import { showProgress } from './progress.js';
import { introduction, results } from './report.js';
import { type PerSetUp, perSetUp, SET_UPS } from './service.js';
import { CALLS_PER_SECOND, NODES, playStory, TIMEOUT_MS, type Timeline } from './story.js';

export async function runDemo(): Promise<void> {
  ignoreOutsideSettings();
  const signal = watchForInterruption();
  const terminal = new Terminal(process.stdout);
  terminal.print(...introduction(terminal.paint));

  const ports = await findFreePorts(SET_UPS.length * NODES);
  const fleets = perSetUp((setUp) => new Fleet(setUp, ports.splice(0, NODES)));
  const closeFleets = (): Promise<unknown> => Promise.all(SET_UPS.map((setUp) => fleets[setUp].close()));
  // This also ends the story's wait for a node to start or stop.
  signal.addEventListener('abort', () => void closeFleets());
  try {
    await Promise.all(SET_UPS.map((setUp) => fleets[setUp].startAll()));
    const ledgers = perSetUp(() => new Ledger());
    const timeline = await playUnderLoad(fleets, ledgers, terminal, signal);
    signal.throwIfAborted();
    terminal.print(...results(timeline, ledgers, terminal.paint));
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    await closeFleets();
  }
}

async function playUnderLoad(
  fleets: PerSetUp<Fleet>,
  ledgers: PerSetUp<Ledger>,
  terminal: Terminal,
  signal: AbortSignal,
): Promise<Timeline> {
  const callers = {
    plain: roundRobinCaller(fleets.plain.addresses, TIMEOUT_MS),
    weirgate: clusterCaller(createCluster({ nodes: fleets.weirgate.addresses, timeoutMs: TIMEOUT_MS })),
  };
  const beganAt = performance.now();
  const now = (): number => performance.now() - beganAt;
  const loads = SET_UPS.map((setUp) => startRecordedLoad(callers[setUp], fleets[setUp], ledgers[setUp], now));
  const progress = showProgress(terminal, fleets, ledgers, now);
  try {
    return await playStory({ fleets, now, signal, narrate: progress.narrate });
  } finally {
    progress.stop();
    await Promise.all(loads.map((load) => load.stop()));
    await Promise.all(SET_UPS.map((setUp) => callers[setUp].close()));
  }
}

function startRecordedLoad(caller: Caller, fleet: Fleet, ledger: Ledger, now: () => number): Load {
  return startLoad({
    caller,
    callsPerSecond: CALLS_PER_SECOND,
    timeoutMs: TIMEOUT_MS,
    onCall() {
      const startedAt = now();
      const servableShare = Math.min(1, fleet.capacityPerSecond / CALLS_PER_SECOND);
      return (wasServed) => ledger.add({ startedAt, endedAt: now(), wasServed, servableShare });
    },
  });
}
