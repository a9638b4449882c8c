/** All connections to one node, in the version of HTTP that it speaks. */
import type { Socket } from 'node:net';
import type { HttpAddress } from '../../../config/address.js';
import type { Dial } from './dialer.js';
import type { Connection } from './http1/connection.js';
import { ConnectionPool, type Wanted } from './http1/pool.js';
import { Http1Transfer } from './http1/transfer.js';
import { HeadSizes } from './http2/head-sizes.js';
import { Session, type SessionOwner } from './http2/session.js';
import { Http2Transfer } from './http2/transfer.js';
import type { Transfer, TransferOwner, TransferTerms, WireRequest } from './transfer.js';

export interface Dialing {
  readonly dial: Dial;
  /** Whether an `https` node is asked for HTTP/2. */
  readonly offersHttp2: boolean;
}

export class NodePool implements SessionOwner {
  readonly http1: ConnectionPool;
  /** Until a node has said, the least that RFC 9113 advises it to allow. */
  maxStreams = 100;
  readonly #address: HttpAddress;
  readonly #dial: Dial;
  readonly #triesHttp2: boolean;
  /** The oldest with room is taken first, so that spare ones go idle and close. */
  #sessions: Session[] = [];
  #usesHttp2: boolean;
  #headSizes = new HeadSizes();
  /** Set once the pool has been retired. */
  #onEmpty: (() => void) | undefined;

  constructor(address: HttpAddress, { dial, offersHttp2 }: Dialing) {
    this.http1 = new ConnectionPool(address, dial, () => this.#noteIfEmpty());
    this.#address = address;
    this.#dial = dial;
    this.#usesHttp2 = this.#triesHttp2 = address.isH2c || (address.isTls && offersHttp2);
  }

  get busy(): (Connection | Session)[] {
    return [...this.http1.busy, ...this.#sessions.filter(({ isBusy }) => isBusy)];
  }

  transfer(request: WireRequest, wanted: Wanted, owner: TransferOwner, terms: TransferTerms): Transfer {
    if (!this.#usesHttp2) return new Http1Transfer(this.http1.take(wanted), owner, terms);
    const trial = this.#headSizes.trial(request);
    let session = trial
      ? undefined
      : this.#sessions.find(({ hasRoom, isUnused }) => hasRoom && (isUnused || wanted !== 'new'));
    if (session === undefined)
      this.#sessions.push((session = new Session(this, this.#address, this.#dial, trial !== undefined)));
    const transfer = new Http2Transfer(session, this.#address, owner, terms);
    transfer.onHeadTaken = trial;
    return transfer;
  }

  /** What comes back at this address may be another program, so it is asked anew. */
  noteOut(): void {
    this.#usesHttp2 = this.#triesHttp2;
    this.#headSizes = new HeadSizes();
    this.http1.closeIdle();
    for (const session of this.#sessions) session.retire();
  }

  /** Closes each connection once its responses are over. */
  retire(onEmpty: () => void): void {
    this.#onEmpty = onEmpty;
    this.http1.retire();
    for (const session of this.#sessions) session.retire();
    this.#noteIfEmpty();
  }

  onHttp1(socket: Socket, startOver: () => void): void {
    this.#usesHttp2 = false;
    this.http1.offer(socket, startOver);
  }

  forget(session: Session): void {
    this.#sessions = this.#sessions.filter((each) => each !== session);
    this.#noteIfEmpty();
  }

  #noteIfEmpty(): void {
    if (this.http1.isEmpty && this.#sessions.length === 0) this.#onEmpty?.();
  }
}
