/** Follows the fleet's switches. All guards and clusters in a process that name the same store share one watch. */
import type { Timer } from '../../policy/clock.js';
import type { Hold } from '../../policy/hold.js';
import { converted, orFalse, type Rule, text } from '../../config/options.js';
import { realClock } from '../../runtime/clock.js';
import { stayConnected, type RegistryEvent, reportingNew, type UnreadableEvent } from '../reconnect.js';
import { openStore } from '../targets.js';
import { keyOf, OBSERVE_ONLY, readSwitch, type SwitchName, type SwitchRecord } from './record.js';

type EmitRegistry = ((name: 'registry', event: RegistryEvent) => void) &
  ((name: 'unreadable', event: UnreadableEvent) => void);

interface SwitchWatcher {
  readonly emit: EmitRegistry;
  readonly onChange: () => void;
}

export const SWITCHES_VARIABLE = 'WEIRGATE_SWITCHES';
/**
 * A store that does not answer may delay a start by 2 s. That is counted in ticks, since a process that blocks while it
 * starts up has not given the store its chance.
 */
const FIRST_READING = { ticks: 20, tickMs: 100 };
/** A timer does not follow the wall clock when that is set, or the machine sleeps. */
const MAX_NAP_MS = 500;

export const SWITCHES_RULE: Rule<string | false> = orFalse(
  converted(text('an etcd:// or k8s:// URL'), (typed, path) => (openStore(typed, path), typed)),
);

/** The option, or else the environment's. */
export function resolveSwitches(given: string | false | undefined): string | false {
  return given ?? SWITCHES_RULE.read(process.env[SWITCHES_VARIABLE]?.trim() || false, [SWITCHES_VARIABLE]);
}

/** One guard's or cluster's view of the switches. With no store, every switch is `auto`. */
export class SwitchView {
  /** Set in this process, which outranks the fleet's. */
  ownObserveOnly: Hold = 'auto';
  readonly #watcher: SwitchWatcher;
  #switches: Switches | undefined;
  /** It stays in force until its successor has been read, or a new password would lift every switch for a moment. */
  #former: Switches | undefined;

  /** `onChange` hears of changes in the store, but not of `use`. */
  constructor(emit: EmitRegistry, onChange: () => void) {
    this.#watcher = {
      emit,
      onChange: () => {
        if (this.#switches?.isRead) this.#follow(this.#switches, undefined);
        onChange();
      },
    };
  }

  /** Whether it is still worth waiting for the first reading. */
  get isAwaited(): boolean {
    return this.#switches?.isAwaited === true;
  }

  use(target: string | false): void {
    if (target === this.#switches?.target) return;
    const next = target === false ? undefined : Switches.follow(target, this.#watcher);
    const inForce = this.#inForce;
    this.#follow(next, next?.isRead === false && inForce?.isRead ? inForce : undefined);
  }

  /** A switch for one service outranks that for all. */
  holdOf(name: string, service: string | undefined): Hold {
    const switches = this.#inForce;
    return switches?.holdOf({ name, service }) ?? switches?.holdOf({ name, service: undefined }) ?? 'auto';
  }

  observeOnlyHold(service: string | undefined): Hold {
    return this.ownObserveOnly === 'auto' ? this.holdOf(OBSERVE_ONLY, service) : this.ownObserveOnly;
  }

  observesOnly(service: string | undefined): boolean | undefined {
    const hold = this.observeOnlyHold(service);
    return hold === 'auto' ? undefined : hold === 'on';
  }

  get #inForce(): Switches | undefined {
    return this.#former ?? this.#switches;
  }

  #follow(switches: Switches | undefined, former: Switches | undefined): void {
    for (const each of [this.#switches, this.#former])
      if (each !== switches && each !== former) each?.leave(this.#watcher);
    this.#switches = switches;
    this.#former = former;
  }
}

const followed = new Map<string, Switches>();

class Switches {
  readonly target: string;
  readonly #watchers = new Set<SwitchWatcher>();
  readonly #stop: () => void;
  #records = new Map<string, SwitchRecord>();
  #isRead = false;
  #isOverdue = false;
  #outage: RegistryEvent | undefined;
  /** For a watcher that comes later. */
  #unreadable: UnreadableEvent[] = [];
  #patience: Timer | undefined;
  #expiry: Timer | undefined;

  static follow(target: string, watcher: SwitchWatcher): Switches {
    const switches = followed.get(target) ?? new Switches(target);
    followed.set(target, switches);
    switches.#watchers.add(watcher);
    // After its maker has had the chance to listen.
    queueMicrotask(() => switches.#catchUp(watcher));
    return switches;
  }

  private constructor(target: string) {
    const store = openStore(target, []);
    const report = reportingNew(store.name, (event) => {
      this.#unreadable.push(event);
      for (const watcher of this.#watchers) watcher.emit('unreadable', event);
    });
    const onEntries = (entries: ReadonlyMap<string, string>, onContact: () => void): void => {
      onContact();
      const problems = this.#read(entries);
      this.#unreadable = this.#unreadable.filter(({ problem }) => problems.includes(problem));
      report(problems);
      this.#tell();
    };
    this.target = target;
    this.#stop = stayConnected(
      store.name,
      (signal, onContact) => store.watch((entries) => onEntries(entries, onContact), signal),
      { clock: realClock, random: Math.random },
      (event) => {
        this.#outage = event.reachable ? undefined : event;
        for (const watcher of this.#watchers) watcher.emit('registry', event);
      },
    );
    this.#waitFor(FIRST_READING.ticks);
  }

  get isRead(): boolean {
    return this.#isRead;
  }

  get isAwaited(): boolean {
    return !this.#isRead && !this.#isOverdue && this.#outage === undefined;
  }

  holdOf(which: SwitchName): Hold | undefined {
    const record = this.#records.get(keyOf(which));
    return record !== undefined && Date.now() < record.until ? record.hold : undefined;
  }

  leave(watcher: SwitchWatcher): void {
    if (!this.#watchers.delete(watcher) || this.#watchers.size > 0) return;
    followed.delete(this.target);
    this.#stop();
    this.#patience?.cancel();
    this.#expiry?.cancel();
  }

  #catchUp(watcher: SwitchWatcher): void {
    if (!this.#watchers.has(watcher)) return;
    if (this.#outage !== undefined) watcher.emit('registry', this.#outage);
    for (const event of this.#unreadable) watcher.emit('unreadable', event);
  }

  #waitFor(ticks: number): void {
    this.#isOverdue = ticks === 0;
    if (this.isAwaited)
      this.#patience = realClock.setBackgroundTimer(FIRST_READING.tickMs, () => this.#waitFor(ticks - 1));
  }

  /** Returns the problems. A record that cannot be read leaves its switch as it was. */
  #read(entries: ReadonlyMap<string, string>): string[] {
    const problems: string[] = [];
    const records = new Map<string, SwitchRecord>();
    for (const [key, stored] of entries) {
      try {
        records.set(key, readSwitch(key, stored));
      } catch (error) {
        problems.push((error as Error).message);
        if (this.#records.has(key)) records.set(key, this.#records.get(key)!);
      }
    }
    this.#records = records;
    this.#isRead = true;
    return problems;
  }

  #tell(): void {
    const now = Date.now();
    let next = Infinity;
    for (const { until } of this.#records.values()) if (until > now) next = Math.min(next, until);
    this.#tellAt(next);
    for (const watcher of this.#watchers) watcher.onChange();
  }

  #tellAt(time: number): void {
    this.#expiry?.cancel();
    if (time === Infinity) return;
    const wake = (): void => (Date.now() >= time ? this.#tell() : this.#tellAt(time));
    this.#expiry = realClock.setBackgroundTimer(Math.min(MAX_NAP_MS, time - Date.now()), wake);
  }
}
