/**
 * Where undici's client falls short of RFC 9110 and 9112, and what we change on each of its sockets to mend that. All
 * of it leans on the insides of the one version that package.json pins.
 */
import { channel } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { hasNoBody } from '../../raw-headers.js';
import type { Client } from '../undici.js';

type UndiciClient = InstanceType<typeof Client>;

interface Parser {
  contentLength: string;
  readonly keepAlive: string;
  readonly ptr: number;
  readonly llhttp: { llhttp_set_lenient_keep_alive(ptr: number, isOn: 1): void };
  onHeadersComplete(status: number, upgrade: boolean, keepsAlive: boolean): number;
}

const SYMBOLS = require('undici/lib/core/symbols.js') as Record<
  'kParser' | 'kQueue' | 'kPendingIdx' | 'kResume',
  symbol
>;

const inside = <Value>(holder: object, key: symbol): Value => Reflect.get(holder, key) as Value;

const CONTINUE = 100;
const PROCESSING = 102;

/**
 * undici takes a 100 for a broken answer, so it is told of a 102 and `onHead` hears the truth. It also holds a
 * `Content-Length` against the statuses that never have a body.
 */
export function mendParser(socket: Socket, onHead: (status: number, statesIdleTime: boolean) => void): void {
  const parser = inside<Parser | undefined>(socket, SYMBOLS.kParser);
  if (parser === undefined) return;
  const { onHeadersComplete } = Object.getPrototypeOf(parser) as { onHeadersComplete: Parser['onHeadersComplete'] };
  parser.onHeadersComplete = (status, upgrade, keepsAlive) => {
    if (hasNoBody(status)) parser.contentLength = '';
    // Otherwise an interim answer of HTTP/1.0 would count as the last on its connection.
    if (status < 200 && !keepsAlive) parser.llhttp.llhttp_set_lenient_keep_alive(parser.ptr, 1);
    onHead(status, parser.keepAlive.includes('timeout='));
    return onHeadersComplete.call(parser, status === CONTINUE ? PROCESSING : status, upgrade, keepsAlive);
  };
}

let usedKey: symbol | undefined;

/**
 * undici waits a turn before it uses a socket again, and a microtask before it sends a stream, both by means that fake
 * timers stop. The caller has waited that turn itself.
 */
export function dispatchNow(client: UndiciClient, socket: Socket | undefined, options: object, handler: object): void {
  if (socket !== undefined) {
    usedKey ??= Object.getOwnPropertySymbols(socket).find(({ description }) => description === 'kSocketUsed');
    if (usedKey !== undefined) Reflect.set(socket, usedKey, false);
  }
  client.dispatch(options as never, handler);
  if ((options as { body?: unknown }).body != null) inside<() => void>(client, SYMBOLS.kResume)();
}

const REQUEST_MADE = channel('undici:request:create');

/**
 * For just before undici writes a request. A tracer adds its headers to each, though the caller's `node:http` may have
 * had them from the same tracer already. Two of `traceparent` are worth none.
 */
export function dropRepeatsOfTracers(client: UndiciClient, given: readonly unknown[]): void {
  if (!REQUEST_MADE.hasSubscribers) return;
  const queue = inside<{ readonly headers: unknown[] }[]>(client, SYMBOLS.kQueue);
  const { headers } = queue[inside<number>(client, SYMBOLS.kPendingIdx)]!;
  const nameAt = (list: readonly unknown[], i: number): string => (list[i] as string).toLowerCase();
  const left = new Map<string, number>();
  for (let i = 0; i < given.length; i += 2) left.set(nameAt(given, i), (left.get(nameAt(given, i)) ?? 0) + 1);
  for (let i = 0; i < headers.length; i += 2) {
    const count = left.get(nameAt(headers, i));
    if (count === 0) headers.splice((i -= 2) + 2, 2);
    else if (count !== undefined) left.set(nameAt(headers, i), count - 1);
  }
}
