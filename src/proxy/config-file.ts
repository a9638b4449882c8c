/** Reads a config file into a plan, without holding up the traffic of a proxy that runs. */
import { once } from 'node:events';
import { dirname, join, resolve } from 'node:path';
import { Worker } from 'node:worker_threads';
import { FileError } from '../config/files/read.js';
import type { WatchedFiles } from '../config/files/watched-files.js';
import { OptionError } from '../config/options.js';
import { inSlices } from '../runtime/slices.js';
import { STANDARD_OUTPUT } from './access-log/line-file.js';
import { CONFIG_RULE } from './config-rules.js';
import type { ConfigAnswer, ConfigQuestion } from './config-thread.js';
import { type Plan, planning } from './plan.js';

export interface Loaded {
  readonly plan: Plan;
  /** Throws the error. One about an option then says where the user wrote that. */
  readonly rethrow: (error: unknown) => never | Promise<never>;
}

export async function loadConfig(path: string, files: WatchedFiles): Promise<Loaded> {
  const question = { path, bytes: Uint8Array.from(files.read(path)) };
  const rethrow = async (error: unknown): Promise<never> => {
    if (error instanceof OptionError) await ask({ ...question, mistake: { path: error.path, problem: error.problem } });
    throw error;
  };
  const options = await ask(question);
  try {
    const read = (named: string): Buffer => files.read(resolve(dirname(path), named));
    const plan = await inSlices(planning(CONFIG_RULE.read(options, []), read));
    const { accessLog } = plan;
    if (accessLog === undefined || accessLog.file === STANDARD_OUTPUT) return { plan, rethrow };
    return { plan: { ...plan, accessLog: { ...accessLog, file: resolve(dirname(path), accessLog.file) } }, rethrow };
  } catch (error) {
    return rethrow(error);
  }
}

async function ask(workerData: ConfigQuestion): Promise<object> {
  const thread = new Worker(join(__dirname, 'config-thread.js'), { workerData, execArgv: [] });
  const [answer] = (await once(thread, 'message')) as [ConfigAnswer];
  if ('mistake' in answer) throw new FileError(answer.mistake);
  return answer.options;
}
