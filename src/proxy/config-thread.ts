/** The thread that parses a config. A large one takes most of a second, for which traffic would otherwise stand still. */
import { parentPort, workerData } from 'node:worker_threads';
import { decode, FileError } from '../config/files/read.js';
import { OptionError, type OptionPath } from '../config/options.js';
import { optionsIn, parseConfig } from './config-text.js';

export interface ConfigQuestion {
  readonly path: string;
  readonly bytes: Uint8Array;
  /** Asks where this was written, and not for the options. */
  readonly mistake?: { readonly path: OptionPath; readonly problem: string };
}

export type ConfigAnswer = { readonly options: object } | { readonly mistake: string };

function answerTo({ path, bytes, mistake }: ConfigQuestion): ConfigAnswer {
  try {
    const file = parseConfig(path, decode(Buffer.from(bytes)));
    if (mistake !== undefined) throw file.located(new OptionError(mistake.path, mistake.problem));
    return { options: optionsIn(file) };
  } catch (error) {
    if (error instanceof FileError) return { mistake: error.message };
    throw error;
  }
}

parentPort!.postMessage(answerTo(workerData as ConfigQuestion));
