/** One grpc-js channel for each node. */
import type { Channel, ChannelCredentials, ChannelOptions, StatusObject } from '@grpc/grpc-js';
import type { Node } from '../cluster/node.js';
import { runInContext } from '../runtime/context.js';
import { grpc } from './peer.js';

export type ChannelCall = ReturnType<Channel['createCall']>;

const NO_CONNECTION = /^(No connection established|Name resolution failed|Channel closed before call started)/;

export class Link {
  readonly channel: Channel;
  readonly #connectTimeoutMs: number;
  #users = 0;
  #isRetired = false;
  #hasTimedOut = false;
  /** Set while a connection is being made. */
  #dial: { readonly timer: NodeJS.Timeout; readonly waiters: (() => void)[] } | undefined;

  constructor(channel: Channel, connectTimeoutMs: number) {
    this.channel = channel;
    this.#connectTimeoutMs = connectTimeoutMs;
  }

  get isRetired(): boolean {
    return this.#isRetired;
  }

  /**
   * grpc-js has no public word for this, so two signs must agree: a call that never got a stream has the channel's own
   * target for a peer, and the status is one of its own. If either changes, a call counts as one that may have run.
   */
  wasUnsent(call: ChannelCall, { code, details }: StatusObject): boolean {
    return code === grpc.status.UNAVAILABLE && this.hadNoStream(call) && NO_CONNECTION.test(details);
  }

  hadNoStream(call: ChannelCall): boolean {
    return call.getPeer() === this.channel.getTarget();
  }

  /** Why a call was unsent. */
  faultOf({ details }: StatusObject): Error {
    return new Error(this.#hasTimedOut ? `No connection was made within ${this.#connectTimeoutMs} ms` : details);
  }

  /** grpc-js would wait for a connection without limit. If none is made in time, the calls that wait end as unsent. */
  whenConnected(then: () => void): void {
    if (this.channel.getConnectivityState(false) === grpc.connectivityState.READY) return then();
    if (this.#dial !== undefined) return void this.#dial.waiters.push(then);
    const giveUp = (): void => {
      this.#hasTimedOut = this.#isRetired = true;
      this.channel.close();
    };
    this.#dial = { timer: setTimeout(giveUp, this.#connectTimeoutMs).unref(), waiters: [then] };
    this.#watchDial();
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

  #watchDial(): void {
    const { READY, SHUTDOWN } = grpc.connectivityState;
    const state = this.channel.getConnectivityState(false);
    if (state !== READY && state !== SHUTDOWN)
      return this.channel.watchConnectivityState(state, Infinity, () => this.#watchDial());
    const { timer, waiters } = this.#dial!;
    this.#dial = undefined;
    clearTimeout(timer);
    if (state === READY) for (const waiter of waiters) waiter();
  }

  /** Not at once: we may be inside the channel's own bookkeeping. */
  #close(): void {
    queueMicrotask(() => this.channel.close());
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
    const target = `dns:${hostname.includes(':') ? `[${hostname}]` : hostname}:${port}`;
    // The channel outlives the request that opens it.
    const channel = runInContext(undefined, () => new grpc.Channel(target, credentials, this.#options));
    return new Link(channel, this.#connectTimeoutMs);
  }
}
