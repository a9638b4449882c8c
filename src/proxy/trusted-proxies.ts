/** The peers whose word on a request's client is believed. */
import { BlockList, isIP, type Socket } from 'node:net';
import { didYouMean } from '../text/did-you-mean.js';
import { converted, oneOrMore, OptionError, type Rule, text } from '../config/options.js';
import { shown } from '../text/shown.js';
import { plainAddress } from '../transport/wire.js';
import type { RequestHead } from '../transport/http/server/downstream.js';

const NAMED = new Map([
  ['loopback', ['127.0.0.0/8', '::1']],
  ['private', ['10.0.0.0/8', '172.16.0.0/12', '192.168.0.0/16', 'fc00::/7']],
  ['none', []],
]);
const ALLOWED = 'an IP address, a range such as 203.0.113.0/24, loopback, private or none';
const MAX_ENTRIES = 1000;
const MAX_HOPS = 16;

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIP(address) === 4 ? 'ipv4' : 'ipv6');

function isRange(entry: string): boolean {
  const [, address = '', bits = '0'] = /^([^/]+)(?:\/(0|[1-9]\d*))?$/.exec(entry) ?? [];
  return isIP(address) !== 0 && Number(bits) <= (isIP(address) === 4 ? 32 : 128);
}

export const TRUSTED_PROXIES_RULE: Rule<readonly string[]> = converted(
  oneOrMore(text(ALLOWED), MAX_ENTRIES, 0),
  (typed, path) => {
    // An environment variable or a flag holds a list as one text.
    const entries = typed.flatMap((each) => each.toLowerCase().match(/[^\s,]+/g) ?? []);
    const stray = entries.find((entry) => !NAMED.has(entry) && !isRange(entry));
    if (stray !== undefined)
      throw new OptionError(
        path,
        `must be ${ALLOWED}, but has ${shown(stray)}.${didYouMean(stray, [...NAMED.keys()])}`,
      );
    if (entries.includes('none') && entries.length > 1) throw new OptionError(path, 'cannot have none beside others');
    return entries;
  },
);

export class TrustedProxies {
  readonly #ranges = new BlockList();
  /** A look at the ranges costs as much as a tenth of a request. */
  readonly #verdicts = new WeakMap<Socket, boolean>();

  constructor(entries: readonly string[] = ['loopback', 'private']) {
    for (const range of entries.flatMap((entry) => NAMED.get(entry) ?? entry)) {
      const [address = '', bits] = range.split('/');
      if (bits === undefined) this.#ranges.addAddress(address, familyOf(address));
      else this.#ranges.addSubnet(address, Number(bits), familyOf(address));
    }
  }

  /** The last address on its way that is no trusted proxy's. Whatever stands before that, the client may have made up. */
  clientOf({ socket, headers }: RequestHead): string {
    let client = plainAddress(socket.remoteAddress ?? '');
    const hops = this.has(socket) ? String(headers['x-forwarded-for'] ?? '').split(',') : [];
    for (const hop of hops.slice(-MAX_HOPS).reverse()) {
      // Some balancers add the port.
      const address = plainAddress(hop.trim().replace(/^\[(.*)\](?::\d+)?$|^([\d.]+):\d+$/, '$1$2'));
      if (isIP(address) === 0) break;
      client = address;
      if (!this.#ranges.check(client, familyOf(client))) break;
    }
    return client;
  }

  has(socket: Socket): boolean {
    let verdict = this.#verdicts.get(socket);
    if (verdict === undefined) {
      const address = plainAddress(socket.remoteAddress ?? '');
      this.#verdicts.set(socket, (verdict = this.#ranges.check(address, familyOf(address))));
    }
    return verdict;
  }
}
