/** A Redis client on which every command settles soon. Left to its defaults, one waits for as long as Redis is down. */
import type { Redis, RedisOptions } from 'ioredis';
import { realClock } from '../runtime/clock.js';
import { ioredis } from './peers.js';

const COMMAND_MS = 5000;
const CONNECT_WAIT_MS = 1000;

const NEVER_HANG: RedisOptions = {
  lazyConnect: false,
  enableOfflineQueue: false,
  // A job whose caller was told of a failure should not be stored long afterwards.
  autoResendUnfulfilledCommands: false,
  commandTimeout: COMMAND_MS,
  // Replaces a connection whose other end has vanished without a word. It works from ioredis 5.4.2 on.
  socketTimeout: 2 * COMMAND_MS,
  // BullMQ insists on this.
  maxRetriesPerRequest: null,
  retryStrategy: (tries) => Math.min(100 * tries, 1000),
};

export class Connection {
  readonly client: Redis;
  readonly #firstTry: Promise<unknown>;
  #lastError: unknown;

  constructor(given: string | object) {
    const client =
      typeof given === 'string' ? new ioredis.Redis(given, NEVER_HANG) : new ioredis.Redis({ ...given, ...NEVER_HANG });
    this.client = client;
    client.on('error', (error) => (this.#lastError = error));
    client.on('ready', () => (this.#lastError = undefined));
    this.#firstTry = new Promise<void>((resolve) => {
      client.once('ready', resolve).once('close', resolve);
      realClock.setBackgroundTimer(CONNECT_WAIT_MS, resolve);
    });
  }

  /** Rejects at once while Redis is away. Only the very first connection is waited for. */
  async requireReady(): Promise<void> {
    await this.#firstTry;
    if (this.client.status === 'ready') return;
    const cause = this.#lastError;
    throw new Error(`Redis cannot be reached${cause instanceof Error ? ` (${cause.message})` : ''}`, { cause });
  }
}
