/** One attempt over HTTP: leases a connection or a stream, writes the request, and reads what the answer's head means. */
import { type Attempt, meansLeaving, OWN_SHORTAGE, type Report, UNPROCESSED } from '../../../cluster/attempt.js';
import type { HttpAddress } from '../../../config/address.js';
import { CODE, DEADLINE_SLACK_MS, GRPC_TIMEOUT, grpcTimeoutOnWire, outcomeOfCode } from '../../grpc/wire.js';
import { ATTEMPT, CRITICALITY, freshToken, TENANT, tenantOnWire, TIMEOUT } from '../../wire.js';
import { withHeaders } from '../hop-by-hop.js';
import { indexOfHeader, type RawHeaders } from '../raw-headers.js';
import { codeIn, dropClaimOfRefusal, reportOn, reportOnStatus } from './answer.js';
import { Readings } from './body.js';
import { basicAuthorization } from './dialer.js';
import { Http1Transfer } from './http1/transfer.js';
import type { Head, Receiver } from './receiver.js';
import type { OutgoingRequest } from './request.js';
import type { HttpShared } from './shared.js';
import type { SignIn } from './sign-in.js';
import type { Breakage, Transfer, TransferOwner, TransferTerms, WireRequest } from './transfer.js';
import { TracedRequest } from './tracers.js';
import type { Upload } from './upload.js';

/** A response whose body is still unread, or why there is none. */
export type HttpResult = Transfer | Error;

/** What an attempt needs of its call. */
export interface HttpCall extends TransferTerms {
  readonly shared: HttpShared;
  readonly request: OutgoingRequest;
  readonly receiver: Receiver;
  readonly signIn: SignIn | undefined;
  /** Set for a body that is read as it is sent. Otherwise `body` is all of it. */
  readonly upload: Upload | undefined;
  readonly body: Uint8Array | Readings | undefined;
  inScope<Result>(work: () => Result): Result;
  canResend(): boolean;
  abort(error: Error): void;
  timeOut(): void;
  /** This process lacks what it takes to connect. */
  noteShortage(error: Error): void;
  afterAttempt(): void;
}

const REPORTS: Record<Exclude<Breakage, 'bad-request'>, Report> = {
  'no-connection': { outcome: 'unsent', mayHaveRun: false },
  'own-shortage': OWN_SHORTAGE,
  'not-sent': { outcome: 'failure', mayHaveRun: false },
  unprocessed: UNPROCESSED,
  lost: { outcome: 'failure', mayHaveRun: true },
  'bad-answer': { outcome: 'failure', mayHaveRun: true, isFinal: true },
};

export class HttpAttempt implements TransferOwner {
  readonly #call: HttpCall;
  readonly #attempt: Attempt<HttpResult>;
  readonly #address: HttpAddress;
  readonly #token: string | undefined;
  #request!: WireRequest;
  #transfer: Transfer | undefined;
  #traced: TracedRequest | undefined;
  #wasUnprocessed = false;

  constructor(call: HttpCall, attempt: Attempt<HttpResult>, address: HttpAddress) {
    this.#call = call;
    this.#attempt = attempt;
    this.#address = address;
    this.#token = call.shared.settings.sendHeaders ? freshToken() : undefined;
  }

  send(): void {
    this.#request = this.#wireRequest();
    // With a span of our own, undici's tracers would count it twice.
    const hasSpan = this.#attempt.observer?.traceFields !== undefined;
    this.#traced = hasSpan ? undefined : TracedRequest.of(this.#request, this.#address.origin);
    this.#attempt.whenStopped(() => this.#stop(this.#transfer!));
    this.startOver();
  }

  startOver(): void {
    // A pool that is made for a node that has left the list would never be closed.
    if (this.#transfer !== undefined && this.#attempt.node.isUnlisted) {
      const error = new Error('The node has left the list');
      this.#traced?.noteEnd(error);
      return this.#settle(UNPROCESSED, error);
    }
    this.#transfer = this.#lease();
    this.#transfer.traced = this.#traced;
    this.#transfer.start(this.#request);
  }

  onInformation(head: Head): void {
    this.#call.inScope(() => this.#call.receiver.onInformation(head));
  }

  onSent(): void {
    this.#traced?.noteSent(this.#transfer!.socket);
    this.#call.request.terms.watcher?.onSent();
  }

  onHead(transfer: Transfer, head: Head, isAll: boolean): void {
    const { shared, request, signIn } = this.#call;
    const { node } = this.#attempt;
    this.#traced?.noteHead(head);
    const isStatus = this.#isGrpc && isAll && head.status === 200;
    this.#attempt.observer?.noteAnswer(head.status, isStatus ? codeIn(head.headers) : undefined);
    if (isStatus && codeIn(head.headers) === CODE.DEADLINE_EXCEEDED && this.#isPastDeadline)
      return this.#call.timeOut();
    const { outcomeOf } = shared.settings;
    let report: Report;
    if (isStatus) report = reportOnStatus(head, this.#token);
    else if (outcomeOf === undefined) report = reportOn(head, this.#token, undefined);
    else report = this.#call.inScope(() => reportOn(head, this.#token, outcomeOf));
    // A gRPC server says that it is leaving through its health check, so answers cannot stand in for that.
    if (this.#isGrpc) report = { ...report, carriesNotices: false };
    shared.pools.lastDialError = undefined;
    const isLeaving = meansLeaving(report.notice) || meansLeaving(report.outcome);
    if (isLeaving || (transfer instanceof Http1Transfer && signIn?.keeps(node, transfer.connection, head) === false))
      transfer.retireConnection();
    if (report.mayHaveRun) return this.#onAnswer(transfer, head, report);

    const { authority, basePath } = this.#address;
    const host = request.options.hostHeader ?? authority;
    const sent = { node, socket: transfer.socket, host, path: basePath + request.options.path };
    const isProved = shared.guardProof.check(head.headers, sent);
    const goOn = (nothingRan: boolean): void => this.#onAnswer(transfer, head, { ...report, mayHaveRun: !nothingRan });
    if (typeof isProved === 'boolean') goOn(isProved);
    else void isProved.then(goOn);
  }

  onEnd(isBroken: boolean, trailers?: RawHeaders): void {
    if (!this.#isGrpc) return this.#attempt.end(isBroken);
    const hasFailed = trailers === undefined ? isBroken : outcomeOfCode(codeIn(trailers)) === 'failure';
    // A stream's deadline is its caller's way to end it.
    this.#attempt.end(hasFailed && !this.#isPastDeadline);
  }

  onBroken(_: Transfer, breakage: Breakage, error: Error): void {
    if (breakage === 'bad-request') return this.#call.abort(error);
    if (breakage === 'lost' && this.#isPastDeadline) return this.#call.timeOut();
    // Many servers end each connection after a while, and are none the worse for it. So the node gets a second chance.
    if (breakage === 'unprocessed' && !this.#wasUnprocessed && this.#call.canResend()) {
      this.#wasUnprocessed = true;
      return this.#call.inScope(() => this.send());
    }
    const report = REPORTS[breakage];
    this.#attempt.observer?.noteError(error);
    if (breakage === 'own-shortage') this.#call.noteShortage(error);
    else if (!report.mayHaveRun) this.#call.shared.pools.lastDialError = error;
    this.#settle(report, error);
  }

  get #now(): number {
    return this.#call.shared.control.clock.now();
  }

  get #isGrpc(): boolean {
    return this.#call.request.terms.grpcDeadline !== undefined;
  }

  /** Whatever a node does with a gRPC call from then on, it was asked to. */
  get #isPastDeadline(): boolean {
    return this.#isGrpc && this.#now >= this.#call.request.terms.grpcDeadline! - DEADLINE_SLACK_MS;
  }

  #lease(): Transfer {
    const { shared, request, signIn } = this.#call;
    const { node, needsNewConnection } = this.#attempt;
    const wanted = needsNewConnection ? 'new' : request.terms.idempotent === true ? 'open' : 'lasting';
    const pool = shared.pools.of(node);
    shared.pools.carriesGrpc ||= this.#isGrpc;
    // An upgrade and a sign-in each need a connection to themselves.
    const needsHttp1 = (signIn !== undefined || Boolean(request.options.upgrade)) && !this.#address.isH2c;
    if (!needsHttp1) return pool.transfer(this.#request, wanted, this, this.#call);
    const connection = signIn?.take(node) ?? pool.http1.take(wanted);
    connection.isPrivate = signIn !== undefined;
    return new Http1Transfer(connection, this, this.#call);
  }

  #wireRequest(): WireRequest {
    const { request, upload, body, idleMs } = this.#call;
    const { options } = request;
    const headers = this.#headers();
    const reading = body instanceof Readings ? body.next() : undefined;
    if (reading?.type && indexOfHeader(headers, 'content-type') < 0) headers.push('content-type', reading.type);
    return {
      method: options.method,
      path: this.#address.basePath + request.path,
      host: options.hostHeader ?? this.#address.authority,
      headers,
      body: upload?.read() ?? reading?.body ?? (body as Uint8Array | undefined),
      length: reading?.length ?? request.contentLength,
      trailers: upload && options.trailers,
      upgrade: (options.upgrade as string | null) ?? undefined,
      closes: request.closes,
      bodyTimeoutMs: options.bodyTimeout ?? (idleMs === Infinity ? 0 : idleMs),
    };
  }

  #headers(): string[] {
    const { headers, authorization, terms } = this.#call.request;
    const { credentials } = this.#address;
    const traceFields = this.#attempt.observer?.traceFields;
    const all = traceFields === undefined ? headers.slice() : withHeaders(headers, traceFields);
    if (credentials !== undefined && authorization === undefined)
      all.push('authorization', basicAuthorization(credentials));
    const { grpcDeadline = Infinity } = terms;
    if (grpcDeadline < Infinity) all.push(GRPC_TIMEOUT, grpcTimeoutOnWire(grpcDeadline - this.#now));
    if (this.#token === undefined) return all;
    all.push(ATTEMPT, this.#token);
    const criticality = terms.criticality ?? terms.serves?.criticality;
    if (criticality !== undefined) all.push(CRITICALITY, criticality);
    const { tenant } = this.#attempt;
    if (tenant !== undefined) all.push(TENANT, tenantOnWire(tenant));
    // The clock stands still during a streamed upload, so there is no true figure to send.
    if (this.#call.upload === undefined && !this.#isGrpc)
      all.push(TIMEOUT, String(Math.max(1, Math.round(this.#attempt.timeLeftMs))));
    return all;
  }

  #onAnswer(transfer: Transfer, head: Head, report: Report): void {
    if (!this.#attempt.isOpen) return;
    const { shared, request } = this.#call;
    if (report.mayHaveRun) {
      shared.redirects.noteResponse(head, request.options, this.#address);
      dropClaimOfRefusal(head);
    } else transfer.discard();
    this.#settle(report, transfer);
  }

  #settle(report: Report, result: HttpResult): void {
    this.#attempt.settle(report, result);
    this.#call.afterAttempt();
  }

  #stop(transfer: Transfer): void {
    if (!(transfer instanceof Http1Transfer)) return transfer.abort();
    const onEnd = transfer.awaitsHead && this.#call.request.terms.watcher?.awaitOrphan(() => transfer.abort());
    if (onEnd) transfer.hangUp(onEnd);
    else transfer.abort();
  }
}
