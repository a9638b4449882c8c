/** The one way in for every HTTP entry point: `fetch`, the dispatcher and the agent. */
import type { Control } from '../../../cluster/control.js';
import type { Address } from '../../../config/address.js';
import type { OutcomeOf } from '../../../policy/outcomes.js';
import { HttpExchange } from './transport.js';
import { GuardProof } from './guard-proof.js';
import type { Pools } from './pools.js';
import { Redirects } from './redirects.js';
import { type HttpTerms, notHttp, readRequest } from './request.js';
import { SignIns } from './sign-in.js';
import type { DispatchOptions, Handler } from './undici.js';

export interface HttpSettings {
  readonly name: string | undefined;
  readonly bodyIdleMs: number;
  readonly replayBytes: number;
  readonly sendHeaders: boolean;
  readonly outcomeOf: OutcomeOf | undefined;
}

export class HttpClient {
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

  constructor(control: Control, pools: Pools, settings: HttpSettings) {
    this.control = control;
    this.pools = pools;
    this.settings = settings;
    this.redirects = new Redirects(control);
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

  /** Never throws: as with undici, every error goes to the handler. */
  dispatch(options: DispatchOptions, handler: Handler, terms: HttpTerms): void {
    let exchange: HttpExchange;
    try {
      if (this.#otherProtocol !== undefined) throw notHttp(this.#otherProtocol);
      this.redirects.checkRequest(options);
      exchange = new HttpExchange(this, readRequest(options, terms, this.control.settings.timeoutMs), handler);
    } catch (error) {
      return handler.onError(error as Error);
    }
    this.#isUsed = true;
    exchange.start();
  }
}
