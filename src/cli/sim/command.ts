/**
 * `weirgate sim`: finds every mistake first, then runs each policy, then writes. It leaves Ctrl-C to the system, which
 * ends the process at once: until the last step there is nothing to clean up.
 */
import { optionsOf, type PolicyName } from '../../sim/policies.js';
import type { Comparison, Run } from '../../sim/report/comparison.js';
import { comparisonJson, toJson } from '../../sim/report/json.js';
import { reportPage } from '../../sim/report/page.js';
import type { Scenario } from '../../sim/scenario.js';
import { FileError } from '../../config/files/read.js';
import { builtInNames, loadScenario, scenarioPath } from '../../sim/scenario-file.js';
import { Simulation } from '../../sim/simulation.js';
import { readPolicies, readSeed, type SimFlags } from './flags.js';
import { print } from './output.js';
import { Progress, runWith } from './progress.js';
import { checkReportPath, writeReport } from './report-file.js';
import { listText, tableText } from './text.js';
import { UsageError } from '../../terminal/usage-error.js';

export async function runSim(nameOrPath: string | undefined, flags: SimFlags): Promise<void> {
  if (flags.replay !== undefined) {
    if (nameOrPath !== undefined) throw new UsageError('--replay takes one file, and no scenario');
    if (flags.replay.length > 1) throw new UsageError('--replay takes one file. Join several with cat, and give -');
    return (await import('./replay/command.js')).runReplay(flags.replay[0]!, flags);
  }
  if (
    [flags.service, flags.nodes, flags.workers, flags.timeout, flags.serviceTime, flags.durationUnit].some(
      (flag) => flag !== undefined,
    )
  )
    throw new UsageError('That flag goes with --replay. A scenario says these things in its file');
  if (flags.list) {
    if (nameOrPath !== undefined) throw new UsageError('--list takes no scenario');
    const scenarios = builtInNames().map((name) => ({ name, description: loadScenario(name).description }));
    return print(flags.json ? toJson({ scenarios }) : listText(scenarios));
  }
  if (nameOrPath === undefined) {
    console.error(listText(builtInNames().map(load)));
    throw new UsageError('Name one of these scenarios or a file of your own: weirgate sim surge');
  }
  const seed = readSeed(flags.seed);
  const scenario = load(nameOrPath);
  const policies = readPolicies(flags.policy, scenario);
  if (flags.report !== undefined)
    checkReportPath(flags.report, { path: scenarioPath(nameOrPath), kind: 'scenario file' });

  const comparison = await compare(scenario, policies, seed);
  // A long run is not lost to one output that fails.
  try {
    await print(flags.json ? comparisonJson(comparison) : tableText(comparison));
  } finally {
    if (flags.report !== undefined) writeReport(flags.report, reportPage(comparison));
  }
}

function load(nameOrPath: string): Scenario {
  try {
    return loadScenario(nameOrPath);
  } catch (error) {
    throw error instanceof FileError ? new UsageError(error.message) : error;
  }
}

async function compare(scenario: Scenario, policies: readonly PolicyName[], seed: number): Promise<Comparison> {
  const progress = new Progress(process.stderr, () => performance.now());
  const runs: Run[] = [];
  try {
    for (const [i, policy] of policies.entries()) {
      const simulation = new Simulation(scenario, optionsOf(policy, scenario), seed);
      const describe = (share: number): string =>
        `Simulating ${policy} (policy ${i + 1} of ${policies.length}): ${Math.floor(100 * share)}%`;
      runs.push({ policy, result: await runWith(progress, simulation, describe) });
    }
  } finally {
    progress.clear();
  }
  return { scenario, seed, runs };
}
