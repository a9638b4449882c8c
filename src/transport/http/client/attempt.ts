/** One attempt over HTTP/1.1: leases a connection, writes the request, and reads what the answer's head means. */
import type { Socket } from 'node:net';
import { type Attempt, meansLeaving, OWN_SHORTAGE, type Report } from '../../../cluster/attempt.js';
import type { HttpAddress } from '../../../config/address.js';
import { soon } from '../../../runtime/timers.js';
import { ATTEMPT, CRITICALITY, freshToken, TENANT, tenantOnWire, TIMEOUT } from '../../wire.js';
import { dropClaimOfRefusal, reportOn } from './answer.js';
import type { Connection } from './connections.js';
import { basicAuthorization } from './dialer.js';
import type { OutgoingRequest } from './request.js';
import type { HttpShared } from './shared.js';
import type { SignIn } from './sign-in.js';
import { type Breakage, type Head, Transfer, type TransferOwner } from './transfer.js';
import type { DispatchOptions, Handler } from './undici.js';
import type { Upload } from './upload.js';

/** A response whose body is still unread, or why there is none. */
export type HttpResult = Transfer | Error;

/** What an attempt needs of its call. */
export interface HttpCall {
  readonly shared: HttpShared;
  readonly request: OutgoingRequest;
  readonly handler: Handler;
  readonly signIn: SignIn | undefined;
  /** Set for a body that is read as it is sent. Otherwise `body` is all of it. */
  readonly upload: Upload | undefined;
  readonly body: DispatchOptions['body'];
  inScope<Result>(work: () => Result): Result;
  abort(error: Error): void;
  /** This process lacks what it takes to connect. */
  noteShortage(error: Error): void;
  afterAttempt(): void;
}

const REPORTS: Record<Exclude<Breakage, 'bad-request'>, Report> = {
  'no-connection': { outcome: 'unsent', mayHaveRun: false },
  'own-shortage': OWN_SHORTAGE,
  'not-sent': { outcome: 'failure', mayHaveRun: false },
  lost: { outcome: 'failure', mayHaveRun: true },
  'bad-answer': { outcome: 'failure', mayHaveRun: true, isFinal: true },
};

export class HttpAttempt implements TransferOwner {
  readonly #call: HttpCall;
  readonly #attempt: Attempt<HttpResult>;
  readonly #address: HttpAddress;
  readonly #token: string | undefined;

  constructor(call: HttpCall, attempt: Attempt<HttpResult>, address: HttpAddress) {
    this.#call = call;
    this.#attempt = attempt;
    this.#address = address;
    this.#token = call.shared.settings.sendHeaders ? freshToken() : undefined;
  }

  send(): void {
    const { shared, request, upload, body } = this.#call;
    const { bodyIdleMs } = shared.settings;
    const { options } = request;
    const connection = this.#lease();
    const transfer = new Transfer(connection, this, bodyIdleMs, false);
    this.#attempt.whenStopped(() => this.#stop(transfer));
    transfer.start({
      method: options.method,
      path: this.#address.basePath + options.path,
      // Otherwise undici would take it from each request's Host, and connect anew whenever that differs.
      servername: this.#address.hostname,
      query: options.query,
      upgrade: options.upgrade,
      reset: options.reset,
      bodyTimeout: options.bodyTimeout ?? bodyIdleMs,
      headers: this.#headers() as string[],
      trailerLines: upload && options.trailerLines,
      body: (upload?.read() ?? body) as DispatchOptions['body'],
    });
  }

  onInformation({ status, headers, statusText }: Head): void {
    this.#call.inScope(() => this.#call.handler.onHeaders(status, headers, () => {}, statusText));
  }

  onSent(socket: Socket): void {
    const { watcher } = this.#call.request.terms;
    if (watcher === undefined) return;
    if (this.#call.upload === undefined && socket.writableLength === 0) return watcher.onSent();
    // Behind the last chunk, which is still to be written.
    soon(() => socket.write('', () => watcher.onSent()));
  }

  onHead(transfer: Transfer, head: Head): void {
    const { shared, request, signIn } = this.#call;
    const { node } = this.#attempt;
    const report = this.#call.inScope(() => reportOn(head, this.#token, shared.settings.outcomeOf));
    const { connection } = transfer;
    shared.pools.lastDialError = undefined;
    const isLeaving = meansLeaving(report.notice) || meansLeaving(report.outcome);
    if (isLeaving || signIn?.keeps(node, connection, head) === false) connection.retire();
    if (report.mayHaveRun) return this.#onAnswer(transfer, head, report);

    const { origin, basePath } = this.#address;
    const host = request.options.hostHeader ?? new URL(origin).host;
    const sent = { node, socket: connection.socket, host, path: basePath + request.options.path };
    const isProved = shared.guardProof.check(head.headers, sent);
    const goOn = (nothingRan: boolean): void => this.#onAnswer(transfer, head, { ...report, mayHaveRun: !nothingRan });
    if (typeof isProved === 'boolean') goOn(isProved);
    else void isProved.then(goOn);
  }

  onEnd(isBroken: boolean): void {
    this.#attempt.end(isBroken);
  }

  onBroken(_: Transfer, breakage: Breakage, error: Error): void {
    if (breakage === 'bad-request') return this.#call.abort(error);
    const report = REPORTS[breakage];
    if (breakage === 'own-shortage') this.#call.noteShortage(error);
    else if (!report.mayHaveRun) this.#call.shared.pools.lastDialError = error;
    this.#settle(report, error);
  }

  #lease(): Connection {
    const { shared, request, signIn } = this.#call;
    const { node, needsNewConnection } = this.#attempt;
    const wanted = needsNewConnection ? 'new' : request.terms.idempotent === true ? 'open' : 'lasting';
    const connection = signIn?.take(node) ?? shared.pools.of(node).take(wanted);
    connection.isPrivate = signIn !== undefined;
    return connection;
  }

  #headers(): unknown[] {
    const { headers, authorization, terms } = this.#call.request;
    const { credentials } = this.#address;
    const all = headers.slice();
    if (credentials !== undefined && authorization === undefined)
      all.push('authorization', basicAuthorization(credentials));
    if (this.#token === undefined) return all;
    all.push(ATTEMPT, this.#token);
    const criticality = terms.criticality ?? terms.serves?.criticality;
    if (criticality !== undefined) all.push(CRITICALITY, criticality);
    const { tenant } = this.#attempt;
    if (tenant !== undefined) all.push(TENANT, tenantOnWire(tenant));
    // The clock stands still during a streamed upload, so there is no true figure to send.
    if (this.#call.upload === undefined) all.push(TIMEOUT, String(Math.max(1, Math.round(this.#attempt.timeLeftMs))));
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
    const onEnd = transfer.awaitsHead && this.#call.request.terms.watcher?.awaitOrphan(() => transfer.abort());
    if (onEnd) transfer.hangUp(onEnd);
    else transfer.abort();
  }
}
