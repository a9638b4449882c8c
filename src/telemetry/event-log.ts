/** What a cluster, a guard, a breaker or a throttle has done, and why: for its listeners, its history and its metrics. */
import { channel } from 'node:diagnostics_channel';
import { messageOf } from '../text/printable.js';
import { withoutAddressSecrets } from '../text/secrets.js';
import { Emitter, type Listenable } from '../runtime/emitter.js';
import { soon } from '../runtime/timers.js';
import type { RecordEvents } from './records/record.js';
import { Recording } from './records/recording.js';

export type Kind = 'cluster' | 'guard' | 'breaker' | 'throttle';

/** `debug` is for small steps, which would crowd the rest out of a history or a log. */
export type Level = 'debug' | 'info' | 'warn' | 'error';

export interface Message<Event> {
  /** All that the change can lead to, so that a counter for each exists before its first change. */
  readonly states: readonly string[];
  tell(event: Event): readonly [state: string, level: Level, message: string];
}

export type Messages<Events> = { readonly [Name in keyof Events]: Message<Events[Name]> };

/** Each event with a sentence that gives its cause. The wording may change between releases. */
export type Explained<Events> = { [Name in keyof Events]: Events[Name] & { readonly message: string } };

/** Plain JSON. */
export interface Change {
  /** Rises with each change in the process. */
  readonly id: number;
  /** Milliseconds since 1970. */
  readonly time: number;
  readonly event: string;
  readonly level: Level;
  readonly message: string;
  /** The event's own fields, with an `error` as text. */
  readonly detail: Readonly<Record<string, unknown>>;
}

/** An event log as its readers see it. */
export interface History {
  /** Oldest first. */
  since(id: number): readonly Change[];
  readonly counts: readonly { readonly event: string; readonly state: string; readonly count: number }[];
}

export const MAX_CHANGES = 1000;

const CHANNEL = channel('weirgate:change');

let lastId = 0;

export const lastChangeId = (): number => lastId;

export class EventLog<Events> implements History {
  /** Hears of each change just after it. */
  onChange: ((change: Change) => void) | undefined;
  readonly counts: { readonly event: string; readonly state: string; count: number }[];
  readonly recording: Recording;
  readonly #kind: Kind;
  readonly #name: () => string | undefined;
  readonly #messages: Messages<Events>;
  readonly #emitter: Emitter<Record<string, unknown>>;
  readonly #changes: Change[] = [];

  constructor(kind: Kind, name: () => string | undefined, messages: Messages<Events>) {
    const events = Object.keys(messages) as (keyof Events & string)[];
    this.#kind = kind;
    this.#name = name;
    this.#messages = messages;
    this.recording = new Recording(name, (record) => this.#emitter.emit('request', record));
    const isRecorded = kind === 'cluster' || kind === 'guard';
    this.#emitter = new Emitter(isRecorded ? [...events, 'request'] : events, (event, count) => {
      if (event === 'request') this.recording.hasListeners = count > 0;
    });
    this.counts = events.flatMap((event) => messages[event].states.map((state) => ({ event, state, count: 0 })));
  }

  /** Gives `target` its `on` and `off`. */
  addTo<Target extends object>(target: Target): Target & Listenable<Explained<Events> & RecordEvents> {
    return this.#emitter.addTo(target) as never;
  }

  readonly emit = <Name extends keyof Events>(name: Name, event: Events[Name]): void => {
    const [state, level, message] = this.#messages[name].tell(event);
    const change = { id: ++lastId, time: Date.now(), event: String(name), level, message, detail: plain(event) };
    this.#emitter.emit(String(name), { ...event, message });
    if (level !== 'debug') {
      this.counts.find((each) => each.event === name && each.state === state)!.count++;
      if (this.#changes.push(change) > MAX_CHANGES) this.#changes.shift();
    }
    if (this.onChange === undefined && !CHANNEL.hasSubscribers) return;
    // Never in the middle of the change, where a subscriber could call back in.
    soon(() => {
      this.onChange?.(change);
      CHANNEL.publish({ kind: this.#kind, name: this.#name() ?? null, ...change });
    });
  };

  since(id: number): readonly Change[] {
    return this.#changes.slice(this.#changes.findLastIndex((change) => change.id <= id) + 1);
  }
}

function plain(event: unknown): Change['detail'] {
  const { error, ...fields } = event as Record<string, unknown>;
  // A user may name a dependency by its URL. Addresses and registries have lost their secrets already.
  if (typeof fields['name'] === 'string') fields['name'] = withoutAddressSecrets(fields['name']);
  return error === undefined ? fields : { ...fields, error: messageOf(error) };
}
