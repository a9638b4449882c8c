/** The one way in for every HTTP entry point: `fetch`, the dispatcher and the agent. */
import type { Control } from '../../../cluster/control.js';
import type { Address } from '../../../config/address.js';
import { HttpTransport } from './transport.js';
import { GuardProof } from './guard-proof.js';
import type { Pools } from './pools.js';
import type { Receiver } from './receiver.js';
import type { Redirects } from './redirects.js';
import { type HttpTerms, notHttp, readRequest } from './request.js';
import type { HttpSettings, HttpShared } from './shared.js';
import { SignIns } from './sign-in.js';
import type { DispatchOptions } from './undici.js';

export class HttpClient implements HttpShared {
  readonly control: Control;
  readonly pools: Pools;
  settings: HttpSettings;
  readonly redirects: Redirects;
  readonly guardProof: GuardProof;
  readonly signIns = new SignIns();
  hasBasePath = false;
  /** The first address that is not HTTP, if there is one. */
  #otherProtocol: string | undefined;
  #isUsed = false;

  constructor(control: Control, pools: Pools, settings: HttpSettings, redirects: Redirects) {
    this.control = control;
    this.pools = pools;
    this.settings = settings;
    this.redirects = redirects;
    this.guardProof = new GuardProof(pools);
  }

  noteAddresses(addresses: readonly Address[]): void {
    this.#otherProtocol = addresses.find(({ http }) => http === undefined)?.id;
    this.hasBasePath = addresses.some(({ http }) => Boolean(http?.basePath));
  }

  /** Whether a call has shown that the nodes speak HTTP. */
  get isUsed(): boolean {
    return this.#isUsed;
  }

  /** Never throws: as with undici, every error goes to the receiver. */
  dispatch(options: DispatchOptions, receiver: Receiver, terms: HttpTerms): void {
    let transport: HttpTransport;
    try {
      if (this.#otherProtocol !== undefined) throw notHttp(this.#otherProtocol);
      this.redirects.checkRequest(options);
      transport = new HttpTransport(this, readRequest(options, terms, this.control.timeoutMs), receiver);
    } catch (error) {
      return receiver.onError(error as Error);
    }
    this.#isUsed = true;
    transport.start();
  }
}
