/** One HTTP call: sends its attempts, and gives the caller's handler the one result. */
import type { Report } from '../cluster/attempts.js';
import { Call, type Exchange } from '../cluster/call.js';
import type { Node } from '../cluster/node.js';
import type { HttpAddress } from '../core/address.js';
import { type RefusalReason, RefusedError, TimeoutError } from '../core/errors.js';
import { dropClaimOfRefusal, reportOn } from './answer.js';
import type { HttpClient } from './client.js';
import { basicAuthorization } from './dialer.js';
import { notHttp, type OutgoingRequest } from './request.js';
import { type Breakage, type Head, Transfer, type TransferOwner } from './transfer.js';
import type { DispatchOptions, Handler } from './undici.js';
import { oneShotSource, Upload, type UploadWatcher } from './upload.js';
import { ATTEMPT, CRITICALITY, freshToken, TIMEOUT } from '../runtime/wire.js';

/** A body declared no longer than this is read before the call starts, and then sent in one piece with its headers. */
const SMALL_BODY_BYTES = 64 * 1024;

const meansLeaving = (word: string | undefined): boolean => word === 'draining' || word === 'tripped';

export class HttpExchange implements Exchange, TransferOwner, UploadWatcher {
  readonly #client: HttpClient;
  readonly #request: OutgoingRequest;
  readonly #handler: Handler;
  #call: Call | undefined;
  #body: DispatchOptions['body'];
  #upload: Upload | undefined;
  /** The attempt whose response has not begun, with what is needed to read it. */
  #current: { readonly transfer: Transfer; readonly node: Node; readonly token: string | undefined } | undefined;
  /** The result of the last attempt that may have run. */
  #result: Transfer | Error | undefined;
  #state: 'calling' | 'delivering' | 'failed' = 'calling';

  constructor(client: HttpClient, request: OutgoingRequest, handler: Handler) {
    this.#client = client;
    this.#request = request;
    this.#handler = handler;
    this.#body = request.options.body;
  }

  start(): void {
    const source = oneShotSource(this.#body);
    const { contentLength = Infinity } = this.#request;
    if (source !== undefined) this.#upload = new Upload(source, this.#client.settings, this);
    this.#handler.onConnect(this.#abort);
    if (this.#upload === undefined || !(contentLength <= SMALL_BODY_BYTES)) return this.#startCall();
    this.#upload.readAll(contentLength).then((whole) => {
      this.#body = whole;
      this.#upload?.close();
      this.#upload = undefined;
      this.#startCall();
    }, this.#abort);
  }

  // What the call asks of us.

  send(node: Node, timeLeftMs: number, fresh: boolean): void {
    const { bodyIdleMs, sendHeaders } = this.#client.settings;
    const { options } = this.#request;
    const address = node.address.http;
    // The call began before a registry had listed this node.
    if (address === undefined) return queueMicrotask(() => this.#abort(notHttp(node.address.id)));
    const token = sendHeaders ? freshToken() : undefined;
    const connection = this.#client.pools.of(node).take(fresh);
    this.#request.terms.watcher?.onAttempt(connection.isNew);
    const transfer = new Transfer(connection, this, bodyIdleMs, false);
    this.#current = { transfer, node, token };
    transfer.start({
      method: options.method,
      path: address.basePath + options.path,
      // Otherwise undici would take it from each request's Host, and connect anew whenever that differs.
      servername: address.hostname,
      query: options.query,
      upgrade: options.upgrade,
      reset: options.reset,
      bodyTimeout: options.bodyTimeout ?? bodyIdleMs,
      headers: this.#headersFor(address, token, timeLeftMs) as string[],
      body: (this.#upload?.read() ?? this.#body) as DispatchOptions['body'],
    });
  }

  canResend(): boolean {
    return this.#upload?.canReplay ?? true;
  }

  deliver(): void {
    const result = this.#result!;
    if (!(result instanceof Transfer)) return this.#failWith(result);
    this.#state = 'delivering';
    result.deliverTo(this.#upload === undefined ? this.#handler : closingAfterwards(this.#handler, this.#upload));
  }

  fail(reason: RefusalReason | 'timeout'): void {
    const { name: target } = this.#client.settings;
    if (reason === 'timeout') return this.#failWith(new TimeoutError(this.#call!.timeoutMs, { target }));
    const cause =
      reason === 'unavailable' ? (this.#client.pools.lastDialError ?? this.#client.control.roster.fault) : undefined;
    this.#failWith(new RefusedError(reason, { target, cause }));
  }

  // What the transfer tells us.

  onInformation({ status, headers, statusText }: Head): void {
    this.#handler.onHeaders(status, headers, () => {}, statusText);
  }

  onHead(transfer: Transfer, head: Head): void {
    const { node, token } = this.#current!;
    const report = reportOn(head, token, this.#client.settings.outcomeOf);
    this.#current = undefined;
    this.#client.pools.lastDialError = undefined;
    if (meansLeaving(report.notice) || meansLeaving(report.outcome)) transfer.retireConnection();
    if (report.mayHaveRun) {
      this.#client.redirects.noteResponse(head, this.#request.options, node.address.http!);
      dropClaimOfRefusal(head);
      if (report.skippedMs !== undefined) this.#request.terms.watcher?.onSkipped(report.skippedMs);
      this.#keep(transfer);
    } else transfer.discard();
    this.#report(report);
  }

  onBroken(_: Transfer, breakage: Breakage, error: Error): void {
    this.#current = undefined;
    if (breakage === 'bad-request') return this.#abort(error);
    if (breakage === 'lost') this.#keep(error);
    else this.#client.pools.lastDialError = error;
    this.#report({
      outcome: breakage === 'no-connection' ? 'unsent' : 'failure',
      mayHaveRun: breakage === 'lost',
    });
  }

  // What the upload tells us.

  onStall(): void {
    if (this.#current !== undefined) this.#call?.pause();
  }

  onProgress(): void {
    if (this.#current !== undefined) this.#call?.resume();
  }

  onFault(error: Error): void {
    this.#abort(error);
  }

  #startCall(): void {
    if (this.#state === 'failed') return;
    this.#call = new Call(this.#client.control, this, this.#request.terms);
    this.#call.start();
  }

  #report(report: Report): void {
    this.#call!.report(report);
    const waitsToBeSentAgain = this.#state === 'calling' && this.#current === undefined;
    if (waitsToBeSentAgain) this.#upload?.stopReader();
  }

  #headersFor({ credentials }: HttpAddress, token: string | undefined, timeLeftMs: number): unknown[] {
    const { headers, hasAuthorization, terms } = this.#request;
    const all = headers.slice();
    if (credentials !== undefined && !hasAuthorization) all.push('authorization', basicAuthorization(credentials));
    if (token === undefined) return all;
    all.push(ATTEMPT, token);
    const criticality = terms.criticality ?? terms.serves?.criticality;
    if (criticality !== undefined) all.push(CRITICALITY, criticality);
    // The clock stands still during a streamed upload, so there is no true figure to send.
    if (this.#upload === undefined) all.push(TIMEOUT, String(Math.max(1, Math.round(timeLeftMs))));
    return all;
  }

  #keep(result: Transfer | Error | undefined): void {
    if (this.#result instanceof Transfer) this.#result.discard();
    this.#result = result;
  }

  readonly #abort = (error: Error = new DOMException('The call was aborted', 'AbortError')): void => {
    if (this.#state === 'delivering') return (this.#result as Transfer).abort(error);
    this.#call?.cancel();
    this.#failWith(error);
  };

  #failWith(error: Error): void {
    if (this.#state === 'failed') return;
    this.#state = 'failed';
    this.#current?.transfer.abort();
    this.#current = undefined;
    this.#keep(undefined);
    this.#upload?.close();
    this.#handler.onError(error);
  }
}

/** An upload may go on while the response streams, but not after it has ended. */
function closingAfterwards(handler: Handler, upload: Upload): Handler {
  return {
    onConnect: () => {},
    onResponseStarted: () => handler.onResponseStarted?.(),
    onHeaders: (...head) => handler.onHeaders(...head),
    onUpgrade: (...upgrade) => handler.onUpgrade?.(...upgrade),
    onData: (chunk) => handler.onData(chunk),
    onComplete: (trailers) => {
      upload.close();
      handler.onComplete(trailers);
    },
    onError: (error) => {
      upload.close();
      handler.onError(error);
    },
  };
}
