/** A request that a `node:http` server has parsed, and its response. */
import type { IncomingMessage, OutgoingHttpHeaders, ServerResponse } from 'node:http';
import type { Answer } from '../../../../guard/observer.js';
import type { Permit } from '../../../../guard/request.js';
import { interceptHead, watchClosedResponse } from '../../node-patches.js';
import type { Downstream, Fields, OnHead, ServedRequest } from '../downstream.js';
import { isOwnHeader } from '../own-headers.js';
import type { ServerConnection } from './connection.js';

const SWITCHING_PROTOCOLS = 101;
/** Node reads a socket in pieces of this size, and stops once a request that nobody reads has been given one. */
const READ_BYTES = 64 * 1024;

export class Http1Downstream implements Downstream {
  readonly request: IncomingMessage;
  readonly response: ServerResponse;
  readonly isGrpc = false;
  /** Kept from the start, because a request loses its `socket` when a handler stops reading it. */
  readonly #connection: ServerConnection;
  #onHead: OnHead | undefined;

  constructor(request: IncomingMessage, response: ServerResponse, connection: ServerConnection) {
    this.request = request;
    this.response = response;
    this.#connection = connection;
  }

  get body(): IncomingMessage {
    return this.request;
  }

  get isComplete(): boolean {
    return this.request.complete;
  }

  get hasAnswered(): boolean {
    return this.response.headersSent;
  }

  get bytes(): number {
    const { headers } = this.request;
    if (headers['transfer-encoding'] !== undefined) return READ_BYTES;
    return Math.min(READ_BYTES, Number(headers['content-length'] ?? 0));
  }

  answerSoFar(): Answer {
    const { headersSent, statusCode, writableFinished, errored } = this.response;
    const isWhole = writableFinished || statusCode === SWITCHING_PROTOCOLS;
    const isBroken = errored !== null && !this.#connection.hangUp.hasHappened;
    return { status: headersSent ? statusCode : undefined, grpcStatus: undefined, isWhole, isBroken };
  }

  watch(served: ServedRequest): void {
    this.#connection.watch(served, this.response);
  }

  /** A client that pipelines counts on its order, as a bare server keeps it (RFC 9112, section 9.3.2). */
  firstWaiting(): Permit | undefined {
    return this.#connection.firstWaiting();
  }

  reconsiderHangUp(): void {
    this.#connection.hangUp.reconsider();
  }

  answer(status: number, fields: string[], body?: string | Buffer): void {
    this.response.writeHead(status, this.editHead(status, fields)).end(body);
  }

  outlastUpload(): void {
    if (!this.request.complete) this.#connection.outlastUpload(this.response);
  }

  closeAfter(): boolean {
    return !this.#connection.isUpgraded && this.#connection.closeAfter(this.response);
  }

  ownHead(onHead: OnHead): void {
    this.#onHead = onHead;
  }

  interceptHead(): void {
    interceptHead(this.response, this);
  }

  /** The headers to write in place of those given, in their form. */
  editHead<Given>(status: number, given: Given): Given {
    if (this.#onHead === undefined) return given;
    const { response } = this;
    const isUpgrade = status === SWITCHING_PROTOCOLS;
    this.#connection.isUpgraded ||= isUpgrade;
    const ours = this.#onHead(status >= 500);
    const added = isUpgrade ? undefined : ours;
    const isDropped = added === undefined ? isOwnHeader : (name: unknown) => isOwnHeader(name) || isAmong(name, added);
    for (const name of response.getHeaderNames()) if (isDropped(name)) response.removeHeader(name);
    return edited(given, isDropped, added) as Given;
  }

  closePermit(permit: Permit, awaitWork: () => () => void): void {
    const { request, response } = this;
    permit.close();
    if (response.writableEnded) return;
    // A stream that has begun is seldom ended once its reader has left, and a body that is cut short leaves no work.
    const isAtWork = this.#connection.hangUp.hasHappened && request.complete && !Reflect.get(response, '_headerSent');
    const letGo = isAtWork ? awaitWork() : undefined;
    const onEnd = (): void => {
      letGo?.();
      permit.settle(response.statusCode >= 500 ? 'failure' : 'success');
      permit.close();
    };
    watchClosedResponse(response, onEnd, letGo);
    // A handler that turns to sending a stream has done its work, and `pipe` never ends a response that has closed.
    if (letGo !== undefined) response.on('pipe', letGo).on('unpipe', letGo);
  }
}

type GivenHeaders = OutgoingHttpHeaders | unknown[] | undefined;

const isAmong = (name: unknown, headers: object): boolean => Object.hasOwn(headers, String(name).toLowerCase());

/** Keeps the form in which the headers were given: an object, a flat list or a list of pairs. */
function edited(headers: unknown, isDropped: (name: unknown) => boolean, added?: Fields): GivenHeaders {
  const given = headers as GivenHeaders;
  if (given == null) return added;
  if (!Array.isArray(given)) {
    if (added === undefined && !Object.keys(given).some(isDropped)) return given;
    return { ...Object.fromEntries(Object.entries(given).filter(([name]) => !isDropped(name))), ...added };
  }
  const isFlat = !Array.isArray(given[0]);
  if (added === undefined && isFlat && !given.some((name, i) => i % 2 === 0 && isDropped(name))) return given;
  const pairs = Object.entries(added ?? {});
  if (!isFlat) return [...given.filter((pair) => !isDropped((pair as unknown[])[0])), ...pairs];
  return [...given.filter((_, i) => !isDropped(given[i - (i % 2)])), ...pairs.flat()];
}
