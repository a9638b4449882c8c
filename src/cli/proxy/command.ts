/** `weirgate proxy` and `weirgate check`. */
import { formatEndpoint } from '../../config/endpoint.js';
import { printable } from '../../text/printable.js';
import { FileError } from '../../config/files/read.js';
import { StartError } from '../../proxy/application.js';
import { loadConfig } from '../../proxy/config-file.js';
import { runProxy } from '../../proxy/run.js';
import { WatchedFiles } from '../../config/files/watched-files.js';
import { UsageError } from '../../terminal/usage-error.js';
import { loaderFor, type ProxyFlags } from './flags.js';

export async function startProxy(command: readonly string[], flags: ProxyFlags): Promise<void> {
  // Otherwise the second address in `--to A B` would be run as a program.
  const dashes = process.argv.indexOf('--');
  if (command.length !== (dashes < 0 ? 0 : process.argv.length - dashes - 1)) {
    throw new UsageError('Each address needs its own --to, a file needs --config, and an application comes after --');
  }
  await runProxy(loaderFor(flags), command).catch(asUsageError);
}

export async function checkConfig(path: string): Promise<void> {
  try {
    const lines = (await loadConfig(path, new WatchedFiles())).plan.listeners.map(
      ({ key, endpoint, role, router }) =>
        `  ${key}: ${formatEndpoint(endpoint)}, ${role}, to ${router.clusters.join(', ')}`,
    );
    console.log([`${path} is valid.`, ...lines].map(printable).join('\n'));
  } catch (error) {
    asUsageError(error);
  }
}

function asUsageError(error: unknown): never {
  throw error instanceof FileError || error instanceof StartError ? new UsageError(error.message) : error;
}
