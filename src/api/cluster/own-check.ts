/** Watches an unlisted node by the user's `heartbeat.check`, for servers that must get no bare connection. */
import type { Prober } from '../../cluster/nodes/heartbeats.js';
import { Node } from '../../cluster/nodes/node.js';
import type { ControlSettings } from '../../cluster/settings.js';
import type { TcpCheck } from '../../cluster/nodes/tcp-checks.js';
import type { Address } from '../../config/address.js';
import { PeerRecord } from '../../policy/breaker/outlier-detector.js';

/** A prober asks nodes, and these addresses are outside the fleet. One for each, so that its hung checks are counted. */
const standIns = new WeakMap<Address, Node>();

export function checkBy(prober: Prober, settings: ControlSettings): TcpCheck {
  return (address, done) => {
    const node = standIns.get(address) ?? new Node(address, settings, new PeerRecord());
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
