/** The working parts of a cluster, which `createCluster` and the proxy each put their own face on. */
import { isDeepStrictEqual } from 'node:util';
import { Control } from '../../cluster/control.js';
import type { Prober } from '../../cluster/nodes/heartbeats.js';
import type { Node } from '../../cluster/nodes/node.js';
import { type ControlSnapshot, snapshotOf } from '../../cluster/snapshot.js';
import type { TcpResult } from '../../cluster/nodes/tcp-checks.js';
import type { Address } from '../../config/address.js';
import { withoutUrlSecrets } from '../../text/printable.js';
import type { RegistryEvent } from '../../discovery/reconnect.js';
import { followNodes } from '../../discovery/node-lists.js';
import { SwitchView } from '../../discovery/switches/switches.js';
import { HttpClient } from '../../transport/http/client/client.js';
import { Pools } from '../../transport/http/client/pools.js';
import { realClock } from '../../runtime/clock.js';
import { type Explained, EventLog } from '../../telemetry/event-log.js';
import { createProber } from './heartbeat.js';
import { checkBy } from './own-check.js';
import type { ClusterPlan } from './plan.js';
import { checkTcp } from './tcp-check.js';
import type { ClusterComponent } from '../component.js';
import { CLUSTER_MESSAGES, type ClusterChanges } from '../../telemetry/messages/cluster.js';

export type ClusterEvents = Explained<ClusterChanges>;

export interface ClusterSnapshot extends ControlSnapshot {
  readonly name: string | null;
  /** The source of its nodes, or `null` for a fixed list. */
  readonly registry: { readonly name: string | null; readonly reachable: boolean } | null;
}

/** The connections and heartbeats of a protocol other than HTTP, whose addresses are spelled as HTTP's are. */
export interface OtherProtocol {
  readonly prober: Prober | undefined;
  onOut(node: Node): void;
}

export class ClusterEngine {
  readonly events = new EventLog('cluster', () => this.#plan.http.name, CLUSTER_MESSAGES);
  readonly control: Control;
  readonly http: HttpClient;
  readonly part: ClusterComponent = {
    kind: 'cluster',
    history: this.events,
    snapshot: () => this.snapshot(),
    meters: () => ({ refused: this.control.counts.refused, ...this.control.timings }),
    isClosed: () => this.control.isClosed,
    holdNode: (address, hold) => this.control.holdNode(address, hold),
    observeOnlyHold: () => this.#switches.observeOnlyHold(this.#plan.http.name),
    holdObserveOnly: (hold) => {
      this.#switches.ownObserveOnly = hold;
      this.control.setObserveOnly(this.#observesOnly);
    },
  };
  readonly #pools: Pools;
  readonly #switches = new SwitchView(this.events.emit, () => this.control.setObserveOnly(this.#observesOnly));
  readonly #isOtherProtocol: boolean;
  #plan: ClusterPlan;
  #stopFollowing: (() => void) | undefined;
  #isReachable = true;
  /** The nodes in use came from another list or source. They will not register with this one, so no doubt is due. */
  #hasForeignNodes = false;

  constructor(plan: ClusterPlan, other?: OtherProtocol) {
    this.#isOtherProtocol = other !== undefined;
    this.#plan = plan;
    this.#pools = new Pools(plan.dial);
    this.#switches.use(plan.switches);
    this.control = new Control(
      plan.nodes.addresses,
      { ...plan.control, observeOnly: this.#observesOnly },
      {
        clock: realClock,
        random: Math.random,
        emit: (name, event) => this.events.emit(name, event as never),
        prober: other === undefined ? this.#prober() : other.prober,
        tcpCheck: (address, done) => this.#checkUnlisted(address, done),
        onOut: (node) => (other === undefined ? this.#pools.closeIdle(node) : other.onOut(node)),
      },
    );
    this.http = new HttpClient(this.control, this.#pools, plan.http);
    this.#followNodes();
  }

  get plan(): ClusterPlan {
    return this.#plan;
  }

  /** No call is lost, and what was learned about the nodes that stay is kept. */
  follow(plan: ClusterPlan): void {
    if (!isDeepStrictEqual(plan.dialing, this.#plan.dialing)) this.#pools.setDial(plan.dial);
    const [before, after] = [this.#plan.nodes, plan.nodes];
    this.#plan = plan;
    this.#switches.use(plan.switches);
    this.http.settings = plan.http;
    this.control.reconfigure({ ...plan.control, observeOnly: this.#observesOnly }, this.#prober());
    if (after.addresses !== undefined) this.control.membership.setAddresses(after.addresses);
    if (before.source?.name !== after.source?.name) {
      this.#hasForeignNodes = true;
      if (after.source !== undefined) this.control.membership.noteSourceLeft();
    }
    // The nodes that it has go on serving until a new source has listed others.
    if (!(before.source && after.source && before.given === after.given)) this.#followNodes();
  }

  snapshot(): ClusterSnapshot {
    const { http, nodes } = this.#plan;
    const sourceName = nodes.source?.name === undefined ? null : withoutUrlSecrets(nodes.source.name);
    const registry = nodes.source && { name: sourceName, reachable: this.#isReachable };
    return { name: http.name ?? null, registry: registry ?? null, ...snapshotOf(this.control) };
  }

  async close(): Promise<void> {
    await new Promise<void>((done) => this.#closeControl(done));
    await this.#pools.close(this.#plan.control.timeoutMs);
  }

  /** As `close`, but every body may run to its end. */
  retire(): void {
    this.#closeControl(() => this.#pools.retireAll());
  }

  get #observesOnly(): boolean {
    return this.#switches.observesOnly(this.#plan.http.name) ?? this.#plan.control.observeOnly;
  }

  /** A pending call may still be waiting for the first list. */
  #closeControl(done: () => void): void {
    this.control.close(() => {
      this.#stopFollowing?.();
      this.#switches.use(false);
      done();
    });
  }

  #followNodes(): void {
    const { addresses, source } = this.#plan.nodes;
    const { membership } = this.control;
    this.#stopFollowing?.();
    this.#stopFollowing = undefined;
    this.#isReachable = true;
    membership.fault = undefined;
    if (source === undefined) return this.http.noteAddresses(addresses);
    // A call that waits for the list may go to a node with a base path, which its own path must not climb out of.
    this.http.hasBasePath = true;
    this.#stopFollowing = followNodes(source, {
      needsHttp: () => {
        const { control, heartbeat } = this.#plan;
        return (
          control.isShared ||
          this.#isOtherProtocol ||
          (heartbeat !== false && (heartbeat.path ?? heartbeat.service) !== undefined)
        );
      },
      onList: (listed, existing) => {
        if (listed.length === 0) return membership.noteList(listed, this.#hasForeignNodes ? undefined : existing);
        // First, since the list sends the calls that have waited for it.
        this.http.noteAddresses(listed);
        if (this.#hasForeignNodes) membership.setAddresses(listed);
        else membership.noteList(listed, existing);
        this.#hasForeignNodes = false;
      },
      onFault: (error) => (membership.fault = error),
      onRegistry: (event: RegistryEvent) => {
        this.#isReachable = event.reachable;
        // A poll that finds no change need not repeat its list.
        if (event.reachable) membership.fault = undefined;
        else membership.noteUnreachable(event.error);
        this.events.emit('registry', event);
      },
      onUnreadable: (event) => this.events.emit('unreadable', event),
    });
  }

  #checkUnlisted(address: Address, done: (result: TcpResult) => void): () => void {
    const { heartbeat, dial, control } = this.#plan;
    if (heartbeat === false || heartbeat.check === undefined) return checkTcp(dial, address, done);
    return checkBy(this.#prober()!, control)(address, done);
  }

  #prober(): Prober | undefined {
    const { heartbeat, verifiesFirst, http, control } = this.#plan;
    if (heartbeat === false) return undefined;
    // A proxy's nodes speak HTTP, however their addresses are spelled.
    const isUsed = (): boolean => control.isShared || this.http?.isUsed === true;
    return createProber(heartbeat, verifiesFirst, { pools: this.#pools, sendHeaders: http.sendHeaders, isUsed });
  }
}
