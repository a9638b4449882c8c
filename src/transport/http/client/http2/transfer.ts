/** A transfer on one stream of an HTTP/2 connection. */
import { STATUS_CODES } from 'node:http';
import {
  type ClientHttp2Session,
  type ClientHttp2Stream,
  constants,
  type IncomingHttpHeaders,
  type OutgoingHttpHeaders,
} from 'node:http2';
import type { Socket } from 'node:net';
import type { HttpAddress } from '../../../../config/address.js';
import { isOwnShortage } from '../../../../runtime/descriptors.js';
import { soon } from '../../../../runtime/timers.js';
import { isGrpcType } from '../../../grpc/wire.js';
import { asFields, cancel, sendTrailersWhenDue, withoutPseudoHeaders } from '../../http2.js';
import { watchStreamEnd } from '../../node-patches.js';
import type { RawHeaders } from '../../raw-headers.js';
import { listenerFor, setOwner } from '../../stream-events.js';
import { declaredChunks, drained } from '../body.js';
import type { Head } from '../receiver.js';
import { Transfer, type TransferOwner, type TransferTerms, type WireRequest } from '../transfer.js';
import { errors } from '../undici.js';
import type { Lessee, Session } from './session.js';

/** How long a node that has answered may leave the rest of a request unread. */
const UNREAD_REQUEST_MS = 5000;
const NO_TRAILERS: RawHeaders = [];
/** How servers end a stream, or its connection, for the size of its head. */
const TOO_LARGE = new Set([constants.NGHTTP2_ENHANCE_YOUR_CALM, constants.NGHTTP2_COMPRESSION_ERROR]);

function headOf(fields: IncomingHttpHeaders, raw: string[]): Head {
  const status = Number(fields[':status']);
  return { status, statusText: STATUS_CODES[status] ?? '', version: '2', headers: withoutPseudoHeaders(raw) };
}

function fieldsOf(
  { method, path, host, headers, body, length }: WireRequest,
  { isTls, authority }: HttpAddress,
): OutgoingHttpHeaders {
  const scheme = isTls ? 'https' : 'http';
  const fields = asFields(headers, {
    ':method': method,
    ':scheme': scheme,
    ':authority': host || authority,
    ':path': path,
  });
  // A gRPC server would show it among the call's metadata.
  if (body !== undefined && !isGrpcType(fields['content-type']?.toString()))
    fields['content-length'] = body instanceof Uint8Array ? body.length : length;
  return fields;
}

export class Http2Transfer extends Transfer implements Lessee {
  static readonly #ON = {
    response: listenerFor((self: Http2Transfer, fields: IncomingHttpHeaders, flags: number, raw: string[]) =>
      self.#onHead(headOf(fields, raw), flags),
    ),
    headers: listenerFor((self: Http2Transfer, fields: IncomingHttpHeaders, _: number, raw: string[]) =>
      self.#onInformation(headOf(fields, raw)),
    ),
    data: listenerFor((self: Http2Transfer, chunk: Buffer) => self.#onChunk(chunk)),
    trailers: listenerFor((self: Http2Transfer, _: unknown, __: number, raw: string[]) => (self.#trailers = raw)),
    end: listenerFor((self: Http2Transfer) => self.#isWhole && self.#complete()),
    timeout: listenerFor((self: Http2Transfer) => self.noteStill()),
    error: listenerFor((self: Http2Transfer, error: Error) => (self.#error = error)),
    close: listenerFor((self: Http2Transfer) => self.#onClose()),
  };

  readonly #session: Session;
  readonly #address: HttpAddress;
  #request!: WireRequest;
  #stream: ClientHttp2Stream | undefined;
  #trailers = NO_TRAILERS;
  #error: Error | undefined;
  /** Set if its head is larger than any that the node has taken. */
  onHeadTaken: (() => void) | undefined;
  #isWhole = false;
  #holdsProcess = false;
  #isReleased = false;

  constructor(session: Session, address: HttpAddress, owner: TransferOwner, terms: TransferTerms) {
    super(owner, terms);
    this.#session = session;
    this.#address = address;
  }

  get socket(): Socket | undefined {
    return this.#session.socket;
  }

  start(request: WireRequest): void {
    this.#request = request;
    this.holdProcess(!this.terms.inBackground);
    this.#session.lease(this);
  }

  retireConnection(): void {
    this.#session.retire();
  }

  // What its session tells it.

  onSession(session: ClientHttp2Session): void {
    if (this.hasEnded) return;
    if (session.closed || session.destroyed) return this.break('unprocessed', new Error('The connection is closing'));
    try {
      this.#send(session);
    } catch (error) {
      this.break('bad-request', error as Error);
    }
  }

  onNoSession(error: Error): void {
    this.break(isOwnShortage(error) ? 'own-shortage' : 'no-connection', error);
  }

  onStreamEnd(isWhole: boolean): void {
    this.#isWhole = isWhole;
    if (!isWhole) soon(() => this.#stream!.destroy());
    // What a paused stream holds would be lost with its connection. That is at most one window.
    else if (this.head !== undefined) this.#stream!.resume();
  }

  protected cut(): void {
    const stream = this.#stream;
    this.holdProcess(false);
    if (stream === undefined) return this.#release();
    if (!stream.closed) this.#session.noteReset();
    cancel(stream);
  }

  protected holdProcess(holds: boolean): void {
    if (holds !== this.#holdsProcess) this.#session.countHolder(holds ? 1 : -1);
    this.#holdsProcess = holds;
  }

  protected resumeReading(): void {
    this.#stream!.resume();
  }

  #send(session: ClientHttp2Session): void {
    const { body, length, trailers } = this.#request;
    const fields = fieldsOf(this.#request, this.#address);
    const waitForTrailers = trailers !== undefined && body !== undefined;
    const stream = (this.#stream = session.request(fields, { endStream: body === undefined, waitForTrailers }));
    this.#session.noteSent();
    watchStreamEnd(stream, this);
    setOwner(stream, this);
    const on = Http2Transfer.#ON;
    stream.on('response', on.response).on('headers', on.headers).on('error', on.error).on('close', on.close);
    if (waitForTrailers) sendTrailersWhenDue(stream, () => asFields(trailers()));
    if (body instanceof Uint8Array) stream.end(body, () => this.owner.onSent?.());
    else if (body === undefined) this.owner.onSent?.();
    else this.#upload(stream, body, length).catch((error: unknown) => this.break('bad-request', error as Error));
  }

  async #upload(stream: ClientHttp2Stream, body: AsyncIterable<Uint8Array>, length: number | undefined): Promise<void> {
    for await (const chunk of declaredChunks(body, length)) {
      if (stream.closed) return;
      if (!stream.write(chunk)) await drained(stream);
    }
    stream.end(() => this.owner.onSent?.());
  }

  #onInformation(head: Head): void {
    if (head.status < 200 && !this.hasEnded) this.owner.onInformation?.(head);
  }

  #onHead(head: Head, flags: number): void {
    if (this.hasEnded) return;
    const [stream, on] = [this.#stream!, Http2Transfer.#ON];
    const isAll = (flags & constants.NGHTTP2_FLAG_END_STREAM) !== 0;
    this.#session.noteHeard();
    this.onHeadTaken?.();
    this.head = head;
    this.owner.onHead(this, head, isAll);
    if (isAll) return (stream.resume(), this.#complete());
    const { bodyTimeoutMs } = this.#request;
    if (bodyTimeoutMs > 0) stream.on('timeout', on.timeout).setTimeout(bodyTimeoutMs);
    if (this.isPaused && !this.#isWhole) stream.pause();
    stream.on('trailers', on.trailers).on('data', on.data).on('end', on.end);
  }

  #onChunk(chunk: Buffer): void {
    this.#session.noteHeard();
    if (!this.hasEnded) this.onData(chunk);
    if (this.isPaused && !this.#isWhole) this.#stream!.pause();
  }

  #complete(): void {
    if (this.hasEnded) return;
    const stream = this.#stream!;
    const ending = { trailers: this.#trailers };
    this.end(ending);
    this.holdProcess(false);
    // To end an upload here would pass off a part as the whole.
    if (!stream.writableEnded || (stream.closed && !stream.writableFinished)) this.cut();
    else if (!stream.writableFinished) stream.on('timeout', () => this.cut()).setTimeout(UNREAD_REQUEST_MS);
    this.passOn(ending);
  }

  #onClose(): void {
    const stream = this.#stream!;
    const { id = Infinity, rstCode } = stream;
    const isUnprocessed = this.head === undefined && this.#session.leftUnprocessed(id, rstCode);
    setOwner(stream, undefined);
    this.#release();
    if (this.hasEnded) return;
    if (this.onHeadTaken !== undefined && this.head === undefined && TOO_LARGE.has(rstCode))
      return this.break('bad-request', new errors.InvalidArgumentError('The node takes no head of this size'));
    const cause = this.#session.error ?? this.#error;
    this.break(isUnprocessed ? 'unprocessed' : 'lost', cause ?? new Error('The stream was cut before its end'));
  }

  #release(): void {
    if (!this.#isReleased) this.#session.release(this);
    this.#isReleased = true;
  }
}
