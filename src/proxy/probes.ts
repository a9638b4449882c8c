/** Probes of the dependencies in a config. */
import { once } from 'node:events';
import { get as getPlain, type IncomingMessage } from 'node:http';
import { get as getSecure } from 'node:https';
import { connect } from 'node:net';
import { ipv4Mistake } from '../config/ipv4.js';
import { converted, OptionError, type Rule, text } from '../config/options.js';

const ALLOWED = 'tcp://host:port, or an http or https URL';

export const PROBE_RULE: Rule<string> = converted(text(ALLOWED), (typed, path) => {
  const mistake = ipv4Mistake(typed);
  if (mistake !== undefined && /\D/.test(typed)) throw new OptionError(path, mistake);
  const {
    protocol = '',
    hostname = '',
    port,
    username = '',
    password = '',
  } = URL.canParse(typed) ? new URL(typed) : {};
  if (/%(?![\da-f]{2})/i.test(`${username}:${password}`))
    throw new OptionError(path, 'has a stray "%" in its credentials. Write it as %25');
  if (/[,;]/.test(hostname) || /[,;\s](?:https?|tcp):\/\//i.test(typed.trim().split('?')[0]!))
    throw new OptionError(path, 'looks like a list. Give each address a dependency of its own');
  if (port !== '0' && (/^https?:$/.test(protocol) || (protocol === 'tcp:' && port))) return typed;
  // The value is not shown: a database's own URL, password and all, is a likely thing to find here.
  throw new OptionError(path, `must be ${ALLOWED}`);
});

export function probeOf(target: string): (context: { readonly signal: AbortSignal }) => Promise<void> {
  const url = new URL(target);
  return ({ signal }) => (url.protocol === 'tcp:' ? acceptsConnection(url, signal) : answersOk(url, signal));
}

async function acceptsConnection({ hostname, port }: URL, signal: AbortSignal): Promise<void> {
  const socket = connect({ host: hostname.replace(/^\[|\]$/g, ''), port: Number(port), signal });
  await once(socket, 'connect').finally(() => socket.destroy());
}

async function answersOk(url: URL, signal: AbortSignal): Promise<void> {
  const request = (url.protocol === 'https:' ? getSecure : getPlain)(url, { agent: false, signal });
  request.on('error', () => {});
  const [response] = (await once(request, 'response')) as [IncomingMessage];
  response.destroy();
  if (response.statusCode! >= 300) throw new Error(`The probe was answered with status ${response.statusCode}`);
}
