import { callback, oneOf, type Rule } from '../config/options.js';
import { reportHookFault } from './hooks.js';

/** Listeners run just after the change, never in the middle of it. One that throws or rejects breaks nothing. */
export interface Listenable<Events> {
  on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => unknown): this;
  off<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => unknown): this;
}

type Subscriber = (event: never) => unknown;

export class Emitter<Events> {
  readonly #listeners = new Map<keyof Events, Set<Subscriber>>();
  readonly #knownName: Rule<string>;
  readonly #onListeners: ((name: keyof Events, count: number) => void) | undefined;

  constructor(names: readonly (keyof Events & string)[], onListeners?: (name: keyof Events, count: number) => void) {
    this.#knownName = oneOf(names);
    this.#onListeners = onListeners;
  }

  /** Gives `target` the `on` and `off` of this emitter. */
  addTo<Target extends object>(target: Target): Target & Listenable<Events> {
    const changed = (name: keyof Events): Target => {
      this.#onListeners?.(name, this.#listeners.get(name)?.size ?? 0);
      return target;
    };
    const listenable = Object.assign(target, {
      on: (name: keyof Events, listener: Subscriber) => {
        this.#knownName.read(name, ['event']);
        callback().read(listener, ['listener']);
        this.#listeners.set(name, (this.#listeners.get(name) ?? new Set<Subscriber>()).add(listener));
        return changed(name);
      },
      off: (name: keyof Events, listener: Subscriber) => {
        this.#listeners.get(name)?.delete(listener);
        return changed(name);
      },
    });
    return listenable as Target & Listenable<Events>;
  }

  readonly emit = <Name extends keyof Events>(name: Name, event: Events[Name]): void => {
    for (const listener of this.#listeners.get(name) ?? []) {
      Promise.resolve(event as never)
        .then(listener)
        .catch((error: unknown) => reportHookFault(listener, `A listener for "${String(name)}"`, error));
    }
  };
}
