/** Who gets the one result of a call. */
import type { Duplex } from 'node:stream';
import { encodeHeaders, type RawHeaders } from '../raw-headers.js';
import { asHandler, type Handler } from './undici.js';

export interface Head {
  readonly status: number;
  readonly statusText: string;
  readonly version: '1.1' | '2';
  headers: RawHeaders;
}

/** Returning `false` pauses the response, until `resume` is called. */
export interface BodyReceiver {
  onHead(head: Head, resume: () => void): boolean | void;
  onUpgrade(head: Head, socket: Duplex): void;
  onData(chunk: Buffer): boolean | void;
  onComplete(trailers: RawHeaders): void;
  onError(error: Error): void;
}

export interface Receiver extends BodyReceiver {
  onConnect(abort: (error?: Error) => void): void;
  /** An interim answer, such as early hints. */
  onInformation(head: Head): void;
}

const asUtf8 = (text: string): string => (/[\x80-\xff]/.test(text) ? Buffer.from(text, 'latin1').toString() : text);

/** For undici and `fetch`, in either of their styles of handler. */
export class HandlerReceiver implements Receiver {
  readonly #handler: Handler;

  constructor(handler: object) {
    this.#handler = asHandler(handler);
  }

  onConnect(abort: (error?: Error) => void): void {
    this.#handler.onConnect(abort);
  }

  onInformation({ status, headers, statusText }: Head): void {
    this.#handler.onHeaders(status, encodeHeaders(headers), () => {}, statusText);
  }

  onHead({ status, headers, statusText }: Head, resume: () => void): boolean | void {
    this.#handler.onResponseStarted?.();
    return this.#handler.onHeaders(status, encodeHeaders(headers), resume, asUtf8(statusText));
  }

  onUpgrade({ status, headers }: Head, socket: Duplex): void {
    this.#handler.onUpgrade?.(status, encodeHeaders(headers), socket);
  }

  onData(chunk: Buffer): boolean | void {
    return this.#handler.onData(chunk);
  }

  onComplete(trailers: RawHeaders): void {
    this.#handler.onComplete(encodeHeaders(trailers));
  }

  onError(error: Error): void {
    this.#handler.onError(error);
  }
}
