/** Keeps a server's entry in a registry, from when it is ready until it leaves. */
import type { Server } from 'node:net';
import { Server as TlsServer } from 'node:tls';
import { type Endpoint, ENDPOINT_RULE, isWildcard } from '../config/endpoint.js';
import { converted, type OptionPath, type Rule, text } from '../config/options.js';
import type { Clock } from '../policy/clock.js';
import { realClock } from '../runtime/clock.js';
import { stayConnected, type RegistryEvent } from './reconnect.js';
import { readLocation } from './location.js';
import { pause } from './pause.js';
import { speaksHttp2 } from '../transport/http/http2.js';
import { LEASE_MS, type Served } from './registry.js';
import { openRegistrar } from './targets.js';

/** A server, or what stands for one. */
export type BoundServer = Pick<Server, 'listening' | 'address'>;

const READY_POLL_MS = 50;
/** Two renewals may be lost before the lease is. */
const RENEWAL_MS = 0.3 * LEASE_MS;
/** Only a drain that is over at once would otherwise exit before the withdrawal has left. */
const WITHDRAWAL_MS = 250;

export const REGISTER_RULE: Rule<string> = converted(text('an etcd:// or consul:// URL'), (typed, path) => {
  openRegistrar(typed, path);
  announcedIn(typed, path);
  return typed;
});

/** The `address` setting: a host, or a host and a port. */
function announcedIn(typed: string, path: OptionPath): Partial<Endpoint> {
  const { settings, fail } = readLocation(typed, path);
  const { address } = settings;
  if (address === undefined) return {};
  const hasPort = /^(\[.*\]|[^:]+):\d+$/.test(address);
  try {
    const { host, port } = ENDPOINT_RULE.read(hasPort ? address : `${address}:1`, path);
    if (!isWildcard(host) && port > 0) return hasPort ? { host, port } : { host };
  } catch {
    // The error below names the setting.
  }
  return fail('must give as its address a host, or a host and a port, that callers can reach');
}

export class Registration {
  readonly #server: BoundServer;
  readonly #isStarting: () => boolean;
  readonly #report: (event: RegistryEvent) => void;
  readonly #clock: Clock;
  #current: { readonly target: string; readonly withdraw: () => Promise<void> } | undefined;

  constructor(
    server: BoundServer,
    isStarting: () => boolean,
    report: (event: RegistryEvent) => void,
    clock: Clock = realClock,
  ) {
    this.#server = server;
    this.#isStarting = isStarting;
    this.#report = report;
    this.#clock = clock;
  }

  /** Leaves the registry that it is in, unless that is the same. `target` has passed `REGISTER_RULE`. */
  async use(target: string | undefined): Promise<void> {
    const before = this.#current;
    if (target === before?.target) return;
    this.#current = target === undefined ? undefined : { target, withdraw: this.#keepEntry(target) };
    await before?.withdraw();
  }

  /** The drain starts at once. Whatever the registry does, it hardly delays the end, and the lease runs out anyway. */
  async withdrawAnd<Report>(drain: () => Promise<Report>): Promise<Report> {
    const [, report] = await Promise.all([this.use(undefined), drain()]);
    return report;
  }

  #keepEntry(target: string): () => Promise<void> {
    const clock = this.#clock;
    const registrar = openRegistrar(target, [], clock);
    let hasAsked = false;
    let isRegistered = false;
    const spell = async (signal: AbortSignal, onContact: () => void): Promise<void> => {
      while (!this.#server.listening || this.#isStarting()) await pause(clock, READY_POLL_MS, signal);
      const served = this.#served(announcedIn(target, []));
      // After a break, the entry may well have lasted.
      if (!(isRegistered && (await registrar.renew(signal)))) {
        [hasAsked, isRegistered] = [true, false];
        await registrar.register(served, signal);
        isRegistered = true;
      }
      do {
        onContact();
        await pause(clock, RENEWAL_MS, signal);
      } while (await registrar.renew(signal));
    };
    const stop = stayConnected(registrar.name, spell, { clock, random: Math.random }, this.#report);
    return () =>
      new Promise((done) => {
        stop();
        if (!hasAsked) return done();
        const timer = clock.setTimer(WITHDRAWAL_MS, done);
        const end = (): void => done(timer.cancel());
        registrar.withdraw().then(end, end);
      });
  }

  #served(announced: Partial<Endpoint>): Served {
    const bound = this.#server.address();
    const { host, port } = {
      ...(typeof bound === 'object' && { host: bound?.address, port: bound?.port }),
      ...announced,
    };
    if (host === undefined || port === undefined) throw new Error('The server has no port. Add ?address=host:port');
    const server = this.#server;
    return { host, port, scheme: server instanceof TlsServer ? 'https' : speaksHttp2(server) ? 'h2c' : 'http' };
  }
}
