/** One grpc-js channel for each node. */
import type { Channel, ChannelCredentials, ChannelOptions, StatusObject } from '@grpc/grpc-js';
import type { Node } from '../../../cluster/nodes/node.js';
import type { Timer } from '../../../policy/clock.js';
import { realClock } from '../../../runtime/clock.js';
import { detached } from '../../../runtime/context.js';
import { soon } from '../../../runtime/timers.js';
import { grpc } from '../peer.js';
import { fateOfStreams } from './own-statuses.js';

export type ChannelCall = ReturnType<Channel['createCall']>;

const NO_CONNECTION = /^(No connection established|Name resolution failed|Channel closed before call started)/;

export class Link {
  readonly channel: Channel;
  /** The `:authority` of its calls. */
  readonly authority: string;
  readonly #connectTimeoutMs: number;
  #users = 0;
  #isRetired = false;
  #hasTimedOut = false;
  /** Set while a connection is being made. */
  #dial: { readonly timer: Timer; readonly waiters: (() => void)[] } | undefined;

  constructor(channel: Channel, authority: string, connectTimeoutMs: number) {
    this.channel = channel;
    this.authority = authority;
    this.#connectTimeoutMs = connectTimeoutMs;
  }

  get isClosed(): boolean {
    return this.channel.getConnectivityState(false) === grpc.connectivityState.SHUTDOWN;
  }

  get isRetired(): boolean {
    return this.#isRetired;
  }

  /**
   * grpc-js has no public word for this, so two signs must agree: a call that never got a stream has the channel's own
   * target for a peer, and the status is one of its own. If either changes, a call counts as one that may have run.
   */
  wasUnsent(call: ChannelCall, { code, details }: StatusObject): boolean {
    if (code !== grpc.status.UNAVAILABLE || !this.hadNoStream(call) || !NO_CONNECTION.test(details)) return false;
    // That is about its last try, and an earlier one may have had a stream.
    const fate = fateOfStreams(call);
    return fate === 'unknown' || fate === 'unprocessed';
  }

  hadNoStream(call: ChannelCall): boolean {
    return call.getPeer() === this.channel.getTarget();
  }

  /** Why a call was unsent. */
  faultOf(details: string): Error {
    return new Error(this.#hasTimedOut ? `No connection was made within ${this.#connectTimeoutMs} ms` : details);
  }

  /**
   * Calls `then` once a connection has been made or has failed. grpc-js would wait without limit, so past that the
   * channel is closed. It connects in nobody's async context, since the connection serves every caller.
   */
  whenDialed(then: () => void): void {
    if (this.#isDialed) return then();
    if (this.#dial !== undefined) return void this.#dial.waiters.push(then);
    const giveUp = (): void => {
      this.#hasTimedOut = this.#isRetired = true;
      this.channel.close();
    };
    this.#dial = { timer: realClock.setBackgroundTimer(this.#connectTimeoutMs, giveUp), waiters: [then] };
    detached(() => this.#watchDial());
  }

  get isConnected(): boolean {
    return this.channel.getConnectivityState(false) === grpc.connectivityState.READY;
  }

  hold(): void {
    this.#users++;
  }

  release(): void {
    if (--this.#users === 0 && this.#isRetired) this.#close();
  }

  /** Later attempts get a new channel, which connects at once and not after grpc-js's own back-off. */
  retire(): void {
    if (!this.#isRetired && this.#users === 0) this.#close();
    this.#isRetired = true;
  }

  get #isDialed(): boolean {
    const state = this.channel.getConnectivityState(false);
    return state !== grpc.connectivityState.IDLE && state !== grpc.connectivityState.CONNECTING;
  }

  #watchDial(): void {
    if (!this.#isDialed) {
      const state = this.channel.getConnectivityState(false);
      this.channel.watchConnectivityState(state, Infinity, () => soon(() => this.#watchDial()));
      return void this.channel.getConnectivityState(true);
    }
    const { timer, waiters } = this.#dial!;
    this.#dial = undefined;
    timer.cancel();
    for (const waiter of waiters) waiter();
  }

  /** Not at once: we may be inside the channel's own bookkeeping. */
  #close(): void {
    soon(() => this.channel.close());
  }
}

export class Channels {
  readonly #credentials: ChannelCredentials | undefined;
  readonly #options: ChannelOptions;
  readonly #connectTimeoutMs: number;
  readonly #links = new Map<Node, Link>();

  constructor(credentials: ChannelCredentials | undefined, options: ChannelOptions, connectTimeoutMs: number) {
    this.#connectTimeoutMs = connectTimeoutMs;
    this.#credentials = credentials;
    this.#options = {
      // As over HTTP, proxy variables do not apply: a proxy's own faults would be taken for every node's.
      'grpc.enable_http_proxy': 0,
      ...options,
      'grpc.use_local_subchannel_pool': 1,
      // A retry policy there would repeat calls behind the cluster's back.
      'grpc.service_config_disable_resolution': 1,
      // This leaves only the retry of a stream that the server never read.
      'grpc.enable_retries': 1,
    };
  }

  /** The taker must release it. */
  take(node: Node, fresh: boolean): Link {
    let link = this.#links.get(node);
    if (fresh) link?.retire();
    if (link === undefined || link.isRetired) this.#links.set(node, (link = this.#open(node)));
    link.hold();
    return link;
  }

  retire(node: Node): void {
    this.#links.get(node)?.retire();
    this.#links.delete(node);
  }

  retireAll(): void {
    for (const node of this.#links.keys()) this.retire(node);
  }

  #open({ address }: Node): Link {
    const { hostname, port, isTls } = address.http!;
    const credentials = this.#credentials ?? (isTls ? grpc.credentials.createSsl() : grpc.credentials.createInsecure());
    const host = `${hostname.includes(':') ? `[${hostname}]` : hostname}:${port}`;
    const channel = detached(() => new grpc.Channel(`dns:${host}`, credentials, this.#options));
    return new Link(channel, this.#options['grpc.default_authority'] ?? host, this.#connectTimeoutMs);
  }
}
