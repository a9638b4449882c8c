/**
 * Reads responses with the parser that Node's own client uses. Its callbacks only take notes, so that whoever acts on
 * them can do anything, closing it included.
 */
import { MAX_HEADER_BYTES } from '../../http2.js';
import { hasNoBody } from '../../raw-headers.js';
import type { Head } from '../receiver.js';

interface NativeParser {
  [callback: number]: unknown;
  initialize(type: number, resource: object, maxHeaderBytes: number, leniency: number): void;
  execute(bytes: Buffer): number | ParseError;
  finish(): ParseError | undefined;
  close(): void;
}

export type ParseError = Error & { readonly code: string; readonly reason: string };

type Constant =
  | 'RESPONSE'
  | 'kLenientKeepAlive'
  | `kOn${'MessageBegin' | 'Headers' | 'HeadersComplete' | 'Body' | 'MessageComplete'}`;

/** Node has no public way to it, but its own client costs more than all the rest of a proxy. */
const { HTTPParser } = require('_http_common') as { HTTPParser: (new () => NativeParser) & Record<Constant, number> };

const [READ_BODY, SKIP_BODY, STOP_AT_HEAD] = [0, 1, 2];
const SWITCHING_PROTOCOLS = 101;

/** What one piece of a connection's bytes has brought. */
export class Parsed {
  interim: Head[] | undefined;
  head: Head | undefined;
  chunks: Buffer[] | undefined;
  /** Set once the response is whole. */
  trailers: string[] | undefined;
  /** What follows the head of an upgrade. */
  rest: Buffer | undefined;
  error: ParseError | undefined;
  /** Something followed the response, which would pass for the next one. */
  hasExcess = false;
}

export class ResponseParser {
  /** Of the request that is being answered. */
  method = '';
  /** Whether the last head lets its connection be used again. */
  keepsAlive = false;
  readonly #native = new HTTPParser();
  #parsed!: Parsed;
  /** Many headers come in several lots, and trailers always in a lot of their own. */
  #lots: string[] = [];
  #isInterim = false;
  #isUpgrade = false;

  constructor() {
    const native = this.#native;
    // Strictly, an interim answer of HTTP/1.0 would be the last on its connection.
    native.initialize(HTTPParser.RESPONSE, {}, MAX_HEADER_BYTES, HTTPParser.kLenientKeepAlive);
    native[HTTPParser.kOnMessageBegin] = () => void (this.#parsed.hasExcess ||= this.#parsed.trailers !== undefined);
    native[HTTPParser.kOnHeaders] = (lot: string[]) => void this.#lots.push(...lot);
    native[HTTPParser.kOnHeadersComplete] = this.#onHead.bind(this);
    native[HTTPParser.kOnBody] = (chunk: Buffer) => this.#parsed.hasExcess || (this.#parsed.chunks ??= []).push(chunk);
    native[HTTPParser.kOnMessageComplete] = () => this.#isInterim || (this.#parsed.trailers ??= this.#takeLots());
  }

  read(bytes: Buffer): Parsed {
    const parsed = (this.#parsed = new Parsed());
    const result = this.#native.execute(bytes);
    if (typeof result === 'number') parsed.rest = this.#isUpgrade ? bytes.subarray(result) : undefined;
    else if (parsed.trailers === undefined) parsed.error = result;
    else parsed.hasExcess = true;
    this.#parsed = NOTHING;
    return parsed;
  }

  /** For the end of the connection. Returns whether that ends a body which has no other framing. */
  finish(): boolean {
    const parsed = (this.#parsed = new Parsed());
    this.#native.finish();
    return parsed.trailers !== undefined;
  }

  close(): void {
    this.#native.close();
  }

  #onHead(
    _major: number,
    _minor: number,
    fields: string[] | undefined,
    _method: undefined,
    _url: undefined,
    status: number,
    statusText: string,
    _isUpgrade: boolean,
    keepsAlive: boolean,
  ): number {
    const parsed = this.#parsed;
    if (parsed.hasExcess) return STOP_AT_HEAD;
    const head: Head = { status, statusText, version: '1.1', headers: fields ?? this.#takeLots() };
    this.#isInterim = status >= 100 && status < 200 && status !== SWITCHING_PROTOCOLS;
    if (this.#isInterim) (parsed.interim ??= []).push(head);
    else parsed.head = head;
    this.keepsAlive = keepsAlive;
    this.#isUpgrade = !this.#isInterim && (status === SWITCHING_PROTOCOLS || this.method === 'CONNECT');
    return this.#isUpgrade ? STOP_AT_HEAD : hasNoBody(status) || this.method === 'HEAD' ? SKIP_BODY : READ_BODY;
  }

  #takeLots(): string[] {
    const fields = this.#lots;
    if (fields.length === 0) return [];
    this.#lots = [];
    return fields;
  }
}

const NOTHING = new Parsed();
