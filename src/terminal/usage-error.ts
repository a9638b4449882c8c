import { OptionError } from '../config/options.js';

/** A mistake on the command line or in a file that it names. Its message says all that there is to say. */
export class UsageError extends Error {}
/** For an option whose path names a flag or an argument. */
export function asUsageError(error: unknown): unknown {
  return error instanceof OptionError ? new UsageError(`${error.path.join('.')} ${error.problem}`) : error;
}

export function named<T>(read: () => T): T {
  try {
    return read();
  } catch (error) {
    throw asUsageError(error);
  }
}
