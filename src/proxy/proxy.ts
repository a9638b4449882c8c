/** The running listeners and clusters, and how they move from one plan to the next without losing a call. */
import { isDeepStrictEqual } from 'node:util';
import type { AdminSettings } from '../admin/options.js';
import type { AdminServer } from '../admin/server.js';
import type { Named } from '../admin/watched.js';
import { formatEndpoint } from '../config/endpoint.js';
import type { DrainReport } from '../guard/drain.js';
import { AccessLog } from './access-log/access-log.js';
import type { Role } from './config-rules.js';
import { Listener } from './listener.js';
import type { Log } from './log.js';
import type { ListenerPlan, Plan } from './plan.js';
import { Upstream } from './upstream.js';

export class Proxy {
  readonly #log: Log;
  #listeners: ReadonlyMap<string, Listener> = new Map();
  /** Those that a reload removed, until they have drained. */
  readonly #leaving = new Set<Listener>();
  #upstreams: ReadonlyMap<string, Upstream> = new Map();
  #admin: AdminServer | undefined;
  #accessLog: AccessLog | undefined;
  #isDraining = false;

  constructor(log: Log) {
    this.#log = log;
  }

  /** The longest that any listener's drain may take. */
  get deadlineMs(): number {
    return Math.max(...Array.from(this.#listeners.values(), ({ plan }) => plan.drain.deadlineMs));
  }

  /** Takes the whole plan, or throws and changes nothing. Call it one at a time. */
  async follow(plan: Plan): Promise<void> {
    const opened: Listener[] = [];
    let admin = this.#admin;
    let accessLog = this.#accessLog;
    try {
      for (const each of plan.listeners) this.#listeners.get(identityOf(each))?.check(each);
      for (const each of plan.listeners)
        if (!this.#listeners.has(identityOf(each))) opened.push(await this.#open(each));
      admin = await this.#adminAt(plan.admin);
      const file = plan.accessLog?.file;
      if (file !== accessLog?.file.path)
        accessLog = file === undefined ? undefined : await AccessLog.open(file, this.#log);
      if (this.#isDraining || [...this.#listeners.values()].some(({ isLeaving }) => isLeaving))
        throw new Error('The proxy is draining');
    } catch (error) {
      for (const listener of opened) listener.abandon();
      if (admin !== this.#admin) void admin?.close();
      if (accessLog !== this.#accessLog) void accessLog?.file.close();
      throw error;
    }
    this.#log.configure(plan.log);
    this.#switchTo(plan, opened);
    this.#logRequestsTo(accessLog, plan);
    for (const {
      plan: { key, role, tls },
      address,
    } of opened) {
      const url = `${tls === undefined ? 'http' : 'https'}://${formatEndpoint(address)}`;
      this.#log.write('info', 'listening', { listener: key }, `listening on ${url}, ${role}`, {
        detail: { url, role },
      });
    }
    if (admin !== undefined) admin.settings = plan.admin!;
    if (admin === this.#admin) return;
    void this.#admin?.close();
    this.#admin = admin;
    const url = admin?.url;
    if (url !== undefined) this.#log.write('info', 'admin', {}, `the dashboard is at ${url}`, { detail: { url } });
  }

  /** Gives each listener's report under its name. */
  async drain(role: Role, skipNotice: boolean): Promise<Record<string, DrainReport>> {
    this.#isDraining = true;
    const listeners = [...this.#leaving, ...this.#listeners.values()].filter(({ plan }) => plan.role === role);
    const reports = listeners.map(async (each) => [each.plan.key, await each.leave(skipNotice)] as const);
    return Object.fromEntries(await Promise.all(reports));
  }

  /** For the end, once it has drained. */
  async closeAccessLog(): Promise<void> {
    await this.#accessLog?.file.close();
  }

  /** For a start that has failed. */
  abandon(): void {
    for (const listener of this.#listeners.values()) listener.abandon();
  }

  /** Each listener is a guard. */
  parts(): Named[] {
    return [
      ...Array.from(this.#listeners.values(), (listener) => this.#partOf(listener)),
      ...Array.from(this.#upstreams, ([name, { engine }]) => ({ ...engine.component, name })),
    ];
  }

  /** Its drain also waits for those that a reload has removed, since the application is stopped after it. */
  #partOf({ component, plan }: Listener): Named {
    const { drain } = component;
    const drainAll = async (): Promise<DrainReport> => {
      const leaving = [...this.#leaving].filter((each) => each.plan.role === 'inbound');
      return (await Promise.all([drain!(), ...leaving.map((each) => each.leave(false))]))[0];
    };
    return { ...component, name: plan.key, drain: drain && drainAll };
  }

  async #open(plan: ListenerPlan): Promise<Listener> {
    for (const former of this.#leaving) {
      if (identityOf(former.plan) === identityOf(plan)) former.connections.stopListening();
    }
    const listener = new Listener(plan, this.#log);
    await listener.listen();
    return listener;
  }

  async #adminAt(settings: AdminSettings | undefined): Promise<AdminServer | undefined> {
    if (settings === undefined) return undefined;
    if (isDeepStrictEqual(settings.endpoint, this.#admin?.settings.endpoint)) return this.#admin;
    // Only now, since its metrics library costs a proxy megabytes.
    return (await import('../admin/server.js')).AdminServer.start(() => this.parts(), settings, ['admin']);
  }

  #logRequestsTo(accessLog: AccessLog | undefined, plan: Plan): void {
    if (accessLog !== undefined) accessLog.include = plan.accessLog!.include ?? [];
    for (const { watch } of [...this.#leaving, ...this.#listeners.values()]) watch.sink = accessLog;
    if (accessLog !== this.#accessLog) void this.closeAccessLog();
    this.#accessLog = accessLog;
  }

  #switchTo(plan: Plan, opened: readonly Listener[]): void {
    const upstreams = new Map<string, Upstream>();
    for (const [name, each] of plan.clusters) {
      const kept = this.#upstreams.get(name);
      kept?.follow(each);
      upstreams.set(name, kept ?? new Upstream(name, each, this.#log));
    }
    const listeners = new Map<string, Listener>();
    const byKey = new Map(Array.from(this.#listeners.values(), (each) => [each.plan.key, each]));
    for (const each of plan.listeners) {
      const kept = this.#listeners.get(identityOf(each));
      const listener = kept ?? opened.find((fresh) => fresh.plan === each)!;
      listener.follow(each, upstreams, kept ? undefined : byKey.get(each.key));
      listeners.set(identityOf(each), listener);
    }
    for (const [identity, listener] of this.#listeners) {
      if (listeners.has(identity)) continue;
      this.#leaving.add(listener);
      void listener.leave(false).then(() => this.#leaving.delete(listener));
    }
    for (const [name, upstream] of this.#upstreams) if (!upstreams.has(name)) upstream.release();
    this.#upstreams = upstreams;
    this.#listeners = listeners;
  }
}

/** A listener is its address, so it can be renamed. One on a port of the system's choice has only its name. */
function identityOf({ key, endpoint }: ListenerPlan): string {
  return endpoint.port === 0 ? `${endpoint.host} ${key}` : formatEndpoint(endpoint);
}
