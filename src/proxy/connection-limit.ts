/**
 * Keeps room for new clients. At a listener's `maxConnections`, or when descriptors run short, the connections that only
 * wait for their client give way, beginning with those of the address that has the most.
 */
import type { Socket } from 'node:net';
import type { ServerConnections } from '../transport/http/server/connections.js';
import { realClock } from '../runtime/clock.js';
import { maxDescriptors } from '../runtime/descriptors.js';
import type { IdleClients } from './idle-clients.js';

/** For Node itself, files, heartbeats and registries. Of the rest, each client needs two: its own, and one to a node. */
const RESERVED_DESCRIPTORS = 64;
/** A look at 10,000 connections takes milliseconds, so one serves for this long. */
const SURVEY_MS = 100;
/** A first request may be on its way for this long, and a next one for longer. */
const MIN_UNUSED_MS = 250;
const MIN_IDLE_MS = 1000;
const MIN_LATER_CONNECTIONS = 32;

/** The process has one set of descriptors for all of its listeners. */
const limits = new Set<ConnectionLimit>();
let total = 0;
let maxTotal: number | undefined;
let isRetrySet = false;
let accepted = 0;
/** The connections that had sent nothing when last looked at, oldest first, each with its number. */
const unheard = new Map<Socket, { readonly serial: number; readonly evict: () => void }>();

/**
 * A flood can take the last descriptor before any of it is old enough to give way, and then every newcomer is lost.
 * Node accepts one connection a turn, so one that is silent after many later ones has had many chances to be read.
 */
function evictUnheard(): void {
  for (const [socket, { serial, evict }] of unheard) {
    if (accepted - serial < MIN_LATER_CONNECTIONS) return;
    unheard.delete(socket);
    if (socket.bytesRead === 0) return evict();
  }
}

function relieveDescriptors(): void {
  while (total > maxTotal! && [...limits].sort((a, b) => b.count - a.count).some((limit) => limit.evictOne()));
  if (total <= maxTotal! || isRetrySet) return;
  isRetrySet = true;
  realClock.setBackgroundTimer(SURVEY_MS, () => ((isRetrySet = false), relieveDescriptors()));
}

interface Candidate {
  /** As it was accepted, which under TLS is not the socket that HTTP sees. */
  readonly socket: Socket;
  /** Since when it has waited for its client, if it has for long enough. */
  readonly idleSince: () => number | undefined;
}

export class ConnectionLimit {
  max = Infinity;
  readonly #connections: ServerConnections;
  readonly #idleClients: IdleClients;
  readonly #sockets = new Set<Socket>();
  /** The next to give way is the last. */
  #candidates: Candidate[] = [];
  #surveyedAt = -Infinity;

  constructor(connections: ServerConnections, idleClients: IdleClients) {
    this.#connections = connections;
    this.#idleClients = idleClients;
    maxTotal ??= (maxDescriptors() - RESERVED_DESCRIPTORS) / 2;
  }

  get count(): number {
    return this.#sockets.size;
  }

  /** Worth a warning, since libuv closes a connection that it has no descriptor for, and tells nobody. */
  get isShortOfDescriptors(): boolean {
    return total > maxTotal!;
  }

  /** Returns whether there is room for the new connection. If not, it has been closed. */
  admits(socket: Socket): boolean {
    if (this.count >= this.max && !this.evictOne()) return !socket.destroy();
    limits.add(this);
    total++;
    this.#sockets.add(socket.once('close', () => this.#forget(socket)));
    unheard.set(socket, { serial: accepted++, evict: () => this.#forget(socket.destroy()) });
    if (total > maxTotal!) relieveDescriptors();
    if (total > 2 * maxTotal!) evictUnheard();
    return true;
  }

  evictOne(): boolean {
    if (realClock.now() - this.#surveyedAt >= SURVEY_MS) this.#survey();
    for (let next; (next = this.#candidates.pop()) !== undefined;) {
      if (!this.#sockets.has(next.socket) || next.idleSince() === undefined) continue;
      this.#forget(next.socket.destroy());
      return true;
    }
    return false;
  }

  #forget(socket: Socket): void {
    if (this.#sockets.delete(socket)) total--;
    unheard.delete(socket);
    if (this.count > 0) return;
    limits.delete(this);
    this.#candidates = [];
  }

  #survey(): void {
    this.#surveyedAt = realClock.now();
    const { open, sessions, underTls } = this.#connections;
    const peerOf = ({ remoteAddress, remotePort }: Socket): string => `${remoteAddress} ${remotePort}`;
    const served = new Map<string, Candidate['idleSince']>();
    for (const socket of open.keys()) served.set(peerOf(socket), () => this.#idleSince(socket));
    for (const each of sessions.values())
      served.set(peerOf(each.socket), () => (each.isIdle ? atLeast(MIN_IDLE_MS, each.activeAt) : undefined));
    const held = new Map<string | undefined, number>();
    for (const { remoteAddress } of this.#sockets) held.set(remoteAddress, (held.get(remoteAddress) ?? 0) + 1);
    const ranked = [...this.#sockets].flatMap((socket) => {
      // A handshake that has ended since is no longer known by this socket, so it counts only just after the survey.
      const bytesRead = socket.bytesRead;
      const idleSince =
        served.get(peerOf(socket)) ??
        (() => atLeast(MIN_UNUSED_MS, socket.bytesRead === bytesRead ? underTls.get(socket) : undefined));
      const since = idleSince();
      return since === undefined ? [] : { socket, idleSince, since, held: held.get(socket.remoteAddress)! };
    });
    this.#candidates = ranked.sort((a, b) => a.held - b.held || b.since - a.since);
  }

  #idleSince(socket: Socket): number | undefined {
    const connection = this.#connections.open.get(socket);
    if (connection === undefined || connection.isUpgraded) return undefined;
    if (connection.response !== undefined) return atLeast(MIN_IDLE_MS, this.#idleClients.slowSince(socket));
    return atLeast(socket.bytesWritten === 0 ? MIN_UNUSED_MS : MIN_IDLE_MS, connection.activeAt);
  }
}

function atLeast(ms: number, since: number | undefined): number | undefined {
  return since !== undefined && realClock.now() - since >= ms ? since : undefined;
}
