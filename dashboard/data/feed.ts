/** Polls the endpoint, one round at a time, for as long as the page is open. */
import type { Status } from '../../src/admin/status.js';
import type { Fleet } from '../../src/cli/status/fleet/summary.js';
import type { DemoPanel } from '../../src/demo/panel.js';
import { messageOf } from '../../src/text/printable.js';
import { EndpointError, get } from './endpoint.js';
import { extended, type Tracks, type TrafficAnswer } from './samples.js';

export interface Seen {
  readonly status: Status;
  /** From a few rounds ago, to tell what is recent in the counters. */
  readonly earlier: Status;
  readonly tracks: Tracks;
  readonly demo: DemoPanel | null;
}

export interface View {
  readonly link: 'connecting' | 'live' | 'lost' | 'locked';
  /** Why it is lost or locked. */
  readonly problem?: string;
  /** The last that was seen, which outlasts the connection. */
  readonly seen?: Seen;
  /** In place of `seen`, where the endpoint stands for a fleet. */
  readonly fleet?: Fleet;
}

const POLL_MS = 1000;
const RECENT_ROUNDS = 5;

export class Feed {
  view: View = { link: 'connecting' };
  #recent: Status[] = [];
  #sampledUntil = 0;
  #endPause = (): void => {};

  async follow(show: (view: View) => void): Promise<never> {
    for (;;) {
      const pause = new Promise<void>((end) => setTimeout((this.#endPause = end), POLL_MS));
      this.view = await this.#poll().catch((error: unknown) => this.#failed(error));
      show(this.view);
      await pause;
    }
  }

  refresh(): void {
    this.#endPause();
  }

  async #poll(): Promise<View> {
    const { link, seen } = this.view;
    const status = await get<Status | Fleet>('status');
    if ('processes' in status) return { link: 'live', fleet: status };
    // A server's clock that was set back would otherwise hold the plots still until it caught up.
    if (link !== 'live' || status.time < this.#sampledUntil) this.#sampledUntil = 0;
    const [traffic, demo] = await Promise.all([
      get<TrafficAnswer>(`traffic?since=${this.#sampledUntil}`),
      link !== 'live' || seen?.demo ? get<DemoPanel>('demo').catch(nullIfAbsent) : null,
    ]);
    this.#sampledUntil = Math.max(this.#sampledUntil, ...traffic.map(({ samples }) => samples.at(-1)?.time ?? 0));
    this.#recent = [...this.#recent.slice(-RECENT_ROUNDS), status];
    const tracks = extended(seen?.tracks ?? new Map(), traffic);
    return { link: 'live', seen: { status, earlier: this.#recent[0]!, tracks, demo } };
  }

  #failed(error: unknown): View {
    this.#recent = [];
    const link = error instanceof EndpointError && error.status === 401 ? 'locked' : 'lost';
    return { ...this.view, link, problem: messageOf(error) };
  }
}

function nullIfAbsent(error: unknown): null {
  if (error instanceof EndpointError && error.status === 404) return null;
  throw error;
}
