/** The real control on a simulated clock, under a registry that the test speaks for. Nodes are known by their numbers. */
import { readAddresses } from '../../../src/config/address.js';
import { FakeCluster } from '../../support/fake-cluster.mjs';

const numberOf = ({ id }) => Number(/\d+/.exec(id)[0]);
const ascending = (numbers) => [...numbers].sort((a, b) => a - b);

export const entriesOf = (numbers, details) =>
  readAddresses(
    numbers.map((each) => `node-${each}:80`),
    [],
  ).map((address) => ({ ...address, ...details }));

/** Those in `dead` refuse connections, those in `frozen` answer nothing, and the others give heartbeats `pulse`. */
export class Listed extends FakeCluster {
  dead = new Set();
  frozen = new Set();
  /** How many TCP checks it has made. */
  checks = 0;
  /** The name that heartbeats give, if they tell. */
  guard;

  constructor({ pulse = 'ready', ...options } = {}) {
    const pulseOf = (node) => (this.frozen.has(node) ? undefined : this.dead.has(node) ? 'unreachable' : pulse);
    const tcpCheck = (address, done) => {
      const result = pulseOf(numberOf(address));
      this.checks++;
      if (result !== undefined) done(result === 'unguarded' ? 'ready' : result);
      return () => {};
    };
    super({ nodes: 4, tcpCheck, ...options });
    this.pulses = new Proxy([], { get: (_, node) => pulseOf(Number(node)) });
    this.backend = (node) => (this.dead.has(node) ? ['unsent', 1] : this.frozen.has(node) ? undefined : ['success', 1]);
  }

  get inUse() {
    return this.control.nodeSet.nodes.map(({ address }) => numberOf(address));
  }

  indexOf({ address }) {
    return numberOf(address);
  }

  list(...numbers) {
    this.control.membership.noteList(entriesOf(numbers));
  }

  lose() {
    this.control.membership.noteUnreachable(new Error('down'));
  }

  after(ms) {
    this.clock.advance(ms);
    return ascending(this.inUse);
  }

  /** The nodes are `dead` or `frozen` for a while, and then something answers at their addresses again. */
  silence(fate, nodes, forMs) {
    this[fate] = new Set(nodes);
    this.clock.advance(forMs);
    this[fate].clear();
  }

  /** The nodes that these calls went to last. */
  reachedBy(calls) {
    return ascending(new Set(calls.flatMap(({ attempts }) => attempts.at(-1)?.node ?? [])));
  }
}
