/** The working parts of a cluster, in any protocol. The factories and the proxy each put their own face on it. */
import { Control } from '../../cluster/control.js';
import type { Prober } from '../../cluster/nodes/heartbeats.js';
import type { Node } from '../../cluster/nodes/node.js';
import { type ControlSnapshot, snapshotOf } from '../../cluster/snapshot.js';
import type { TcpResult } from '../../cluster/nodes/tcp-checks.js';
import type { Address } from '../../config/address.js';
import { withoutAddressSecrets } from '../../text/secrets.js';
import type { RegistryEvent } from '../../discovery/reconnect.js';
import { followNodes } from '../../discovery/node-lists.js';
import { SwitchView } from '../../discovery/switches/switches.js';
import { realClock } from '../../runtime/clock.js';
import { type Explained, EventLog } from '../../telemetry/event-log.js';
import type { RecordEvents } from '../../telemetry/records/record.js';
import { checkBy } from './own-check.js';
import type { ClusterPlan } from './plan.js';
import { checkTcp } from './tcp-check.js';
import type { RefusalReason } from '../../policy/errors.js';
import type { NodeHold } from '../../policy/hold.js';
import type { ComponentOf, Meters, Observable } from '../component.js';
import { CLUSTER_MESSAGES, type ClusterChanges } from '../../telemetry/messages/cluster.js';

export type ClusterEvents = Explained<ClusterChanges> & RecordEvents;

export interface ClusterSnapshot extends ControlSnapshot {
  readonly name: string | null;
  /** The source of its nodes, or `null` for a fixed list. */
  readonly registry: { readonly name: string | null; readonly reachable: boolean } | null;
}

export interface ClusterComponent extends ComponentOf<'cluster', ClusterSnapshot>, Observable {
  meters(): Meters<RefusalReason>;
  /** Returns whether it has such a node. */
  holdNode(address: string, hold: NodeHold): boolean;
  isClosed(): boolean;
}

/** The connections and the heartbeats of one protocol. */
export interface Protocol {
  prober(): Prober | undefined;
  /** The node has gone out, or off the list, so its idle connections can go. */
  onOut(node: Node): void;
  attach?(control: Control): void;
  follow?(plan: ClusterPlan): void;
  /** `undefined` while a source's list is still to come. */
  noteAddresses?(addresses: readonly Address[] | undefined): void;
}

export class ClusterEngine {
  readonly events = new EventLog('cluster', () => this.#plan.http.name, CLUSTER_MESSAGES);
  readonly control: Control;
  readonly component: ClusterComponent = {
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
  readonly #protocol: Protocol;
  readonly #switches = new SwitchView(this.events.emit, () => this.control.setObserveOnly(this.#observesOnly));
  #plan: ClusterPlan;
  #stopFollowing: (() => void) | undefined;
  #isReachable = true;
  /** The nodes in use came from another list or source. They will not register with this one, so no doubt is due. */
  #hasForeignNodes = false;

  constructor(plan: ClusterPlan, protocol: Protocol) {
    this.#plan = plan;
    this.#protocol = protocol;
    this.#switches.use(plan.switches);
    this.control = new Control(
      plan.nodes.addresses,
      { ...plan.control, observeOnly: this.#observesOnly },
      {
        clock: realClock,
        random: Math.random,
        emit: (name, event) => this.events.emit(name, event as never),
        prober: protocol.prober(),
        watch: this.events.recording,
        tcpCheck: (address, done) => this.#checkUnlisted(address, done),
        onOut: (node) => protocol.onOut(node),
      },
    );
    protocol.attach?.(this.control);
    this.#followNodes();
  }

  get plan(): ClusterPlan {
    return this.#plan;
  }

  /** No call is lost, and what was learned about the nodes that stay is kept. */
  follow(plan: ClusterPlan): void {
    this.#protocol.follow?.(plan);
    const [before, after] = [this.#plan.nodes, plan.nodes];
    this.#plan = plan;
    this.#switches.use(plan.switches);
    this.control.reconfigure({ ...plan.control, observeOnly: this.#observesOnly }, this.#protocol.prober());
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
    const sourceName = nodes.source?.name === undefined ? null : withoutAddressSecrets(nodes.source.name);
    const registry = nodes.source && { name: sourceName, reachable: this.#isReachable };
    return { name: http.name ?? null, registry: registry ?? null, ...snapshotOf(this.control) };
  }

  /** Refuses new calls, and resolves when the pending ones have ended. One of those may be waiting for the first list. */
  close(): Promise<void> {
    return new Promise((done) =>
      this.control.close(() => {
        this.#stopFollowing?.();
        this.#switches.use(false);
        done();
      }),
    );
  }

  get #observesOnly(): boolean {
    return this.#switches.observesOnly(this.#plan.http.name) ?? this.#plan.control.observeOnly;
  }

  #followNodes(): void {
    const { addresses, source } = this.#plan.nodes;
    const { membership } = this.control;
    this.#stopFollowing?.();
    this.#stopFollowing = undefined;
    this.#isReachable = true;
    membership.fault = undefined;
    this.#protocol.noteAddresses?.(addresses);
    if (source === undefined) return;
    this.#stopFollowing = followNodes(source, {
      needsHttp: () => {
        const { onlyHttp, heartbeat } = this.#plan;
        return onlyHttp || (heartbeat !== false && (heartbeat.path ?? heartbeat.service) !== undefined);
      },
      onList: (listed, existing) => {
        if (listed.length === 0) return membership.noteList(listed, this.#hasForeignNodes ? undefined : existing);
        // First, since the list sends the calls that have waited for it.
        this.#protocol.noteAddresses?.(listed);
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
    return checkBy(this.#protocol.prober()!, control)(address, done);
  }
}
