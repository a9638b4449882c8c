/** A kubeconfig's `exec` entry: the command through which managed clusters hand out credentials. */
import { execFile } from 'node:child_process';
import type { Socket } from 'node:net';
import { resolve } from 'node:path';
import { printable } from '../../text/printable.js';

export interface Plugin {
  readonly apiVersion: string;
  readonly command: string;
  readonly args?: readonly string[];
  readonly env?: readonly { readonly name: string; readonly value: string }[];
  readonly provideClusterInfo?: boolean;
  readonly interactiveMode?: string;
}

export interface Credential {
  readonly token?: string;
  readonly clientCertificateData?: string;
  readonly clientKeyData?: string;
  readonly expirationTimestamp?: string;
}

const PLUGIN_MS = 60_000;
const MAX_QUOTE = 300;

/** `folder` is that of the kubeconfig, and `cluster` is for a plugin that asks to be told. */
export function runPlugin(plugin: Plugin, folder: string, cluster: object): Promise<Credential> {
  const { apiVersion, command, args = [], env = [], provideClusterInfo } = plugin;
  if (plugin.interactiveMode === 'Always')
    return Promise.reject(new Error(`The kubeconfig's command "${command}" always asks for input, and can get none`));
  const spec = { interactive: false, ...(provideClusterInfo === true && { cluster }) };
  const variables = {
    ...process.env,
    ...Object.fromEntries(env.map(({ name, value }) => [name, value])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: 'ExecCredential', spec }),
  };
  const program = /[/\\]/.test(command) ? resolve(folder, command) : command;
  return new Promise((done, fail) => {
    // The timer of the `timeout` option would keep a finished script alive.
    const options = { env: variables, signal: AbortSignal.timeout(PLUGIN_MS), windowsHide: true };
    const child = execFile(program, args, options, (error, stdout, stderr) => {
      process.off('exit', end);
      const credential = error === null ? credentialIn(stdout) : undefined;
      if (credential !== undefined) return done(credential);
      // Not the error's own message, which quotes the arguments.
      const why = printable(stderr.trim().slice(-MAX_QUOTE)) || wordsFor(error?.code ?? error?.signal);
      fail(new Error(`The kubeconfig's command "${command}" gave no credential: ${why}`));
    });
    const end = (): void => void child.kill();
    process.once('exit', end);
    child.stdin?.end();
    for (const handle of [child, child.stdout as Socket | null, child.stderr as Socket | null]) handle?.unref();
  });
}

function credentialIn(output: string): Credential | undefined {
  try {
    const { status } = JSON.parse(output) as { status: Credential };
    return status.token || status.clientKeyData ? status : undefined;
  } catch {
    return undefined;
  }
}

function wordsFor(code: string | number | null | undefined): string {
  if (typeof code === 'number') return `exit code ${code}`;
  if (code === 'ENOENT') return 'it is not installed, or not on PATH';
  if (code === 'ABORT_ERR') return `it did not end within ${PLUGIN_MS / 1000} s`;
  return code ?? 'it printed no ExecCredential';
}
