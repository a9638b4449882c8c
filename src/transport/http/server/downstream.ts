/** One request and the way back to its client, in either version of HTTP. */
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { Answer, RequestObserver } from '../../../guard/observer.js';
import type { Permit } from '../../../guard/request.js';

/** What comes before a request's body. Node's `IncomingMessage` is one. */
export interface RequestHead {
  readonly method?: string | undefined;
  readonly url?: string | undefined;
  readonly httpVersion: string;
  readonly headers: IncomingHttpHeaders;
  readonly rawHeaders: string[];
  readonly socket: Socket;
}

export type Fields = Record<string, string>;

/** Asked as the head of an answer is written. Returns our headers for it. */
export type OnHead = (hasFailed: boolean) => Fields | undefined;

export interface ServedRequest {
  readonly permit: Permit;
  readonly observer: RequestObserver | undefined;
  /** Asked once the client has hung up: whether its request still has to reach a handler. */
  outlastsCaller(): boolean;
  /** Called once, when the response has been sent or no longer can be. */
  onOver(): void;
}

export interface Downstream {
  readonly request: RequestHead;
  readonly body: Readable;
  readonly isGrpc: boolean;
  /** Whether all of the request has come. */
  readonly isComplete: boolean;
  /** Whether the head of the answer has been written. */
  readonly hasAnswered: boolean;
  /** As much of its body as can be held in memory while it waits. */
  readonly bytes: number;

  answerSoFar(): Answer;
  watch(served: ServedRequest): void;
  /** The permit of an earlier request that waits and must start first. */
  firstWaiting(): Permit | undefined;
  /** For when `outlastsCaller` may have changed. */
  reconsiderHangUp(): void;

  /** Writes a whole answer. `fields` has names and values in turn. Only gRPC has `trailers`, or no `body`. */
  answer(status: number, fields: string[], body?: string | Buffer, trailers?: Fields): void;
  /** For an answer that is given without reading the request. */
  outlastUpload(): void;
  /** Returns whether this answer may say `Connection: close`. */
  closeAfter(): boolean;
  /** Makes the guard the only author of our answer headers, since a caller would believe those that a handler relays. */
  ownHead(onHead: OnHead): void;
  /** Extends that to a handler, which writes its head through Node. */
  interceptHead(): void;

  /**
   * For once it is over. Closes the permit, and if its handler has not ended, settles and closes it again when that
   * does. `awaitWork` is called for a handler that is likely to be at work, and returns what to call at its end.
   */
  closePermit(permit: Permit, awaitWork: () => () => void): void;
}
