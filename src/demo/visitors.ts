/**
 * The shop's visitors, on a thread of their own. On the shop's event loop their cost would look like the shop's, and on
 * a busy machine they would crowd it out for good.
 */
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';

export class Visitors {
  perSecond = 0;
  readonly #thread: Worker;

  constructor(shopUrl: string) {
    this.#thread = new Worker(join(__dirname, 'visitors-thread.js'), { workerData: shopUrl, execArgv: [] });
  }

  arriveAt(perSecond: number): void {
    this.perSecond = perSecond;
    this.#thread.postMessage(perSecond);
  }

  async leave(): Promise<void> {
    await this.#thread.terminate();
  }
}
