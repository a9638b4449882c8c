/** Watches an unlisted node by the user's `heartbeat.check`, for servers that must get no bare connection. */
import type { Prober } from '../cluster/heartbeats.js';
import { Node } from '../cluster/node.js';
import type { ControlSettings } from '../cluster/settings.js';
import type { TcpCheck } from '../cluster/tcp-checks.js';
import type { Address } from '../core/address.js';
import { FleetRecord } from '../core/failure-judge.js';

/** A prober asks nodes, and these addresses are outside the fleet. One for each, so that its hung checks are counted. */
const standIns = new WeakMap<Address, Node>();

export function checkBy(prober: Prober, settings: ControlSettings): TcpCheck {
  return (address, done) => {
    const node = standIns.get(address) ?? new Node(address, settings, new FleetRecord(), () => {});
    standIns.set(address, node);
    let isOver = false;
    const giveUp = prober.ask(node, (pulse) => {
      isOver = true;
      done(pulse === 'ready' || pulse === 'unasked' ? pulse : 'unreachable');
    });
    return () => {
      if (!isOver) giveUp();
    };
  };
}
