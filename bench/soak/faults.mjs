// The faults, dealt in seeded rounds that hold each kind once. Each puts things back, and resolves with how often it bit.
import { setTimeout as sleep } from 'node:timers/promises';
import { askAdmin } from './admin.mjs';
import { MISDEEDS } from './misdeeds.mjs';
import { TIMEOUT_MS } from './terms.mjs';
import { until } from './until.mjs';

const MEAN_GAP_MS = 350;
const GUESTS = 8;

const pick = (items, random) => items[Math.floor(random() * items.length)];

async function replace(site, node, end, random) {
  const { address, isGuarded, child } = node;
  await end(child);
  const keepsAddress = !isGuarded || random() < 0.25;
  Object.assign(node, await site.startNode(child.name, { isGuarded, ...(keepsAddress && { address }) }));
  if (!keepsAddress) site.relist([node.address], [address]);
  return 1;
}

async function reload(proxy, text, level, random) {
  const done = proxy.child.logged((line) => line.event === 'reload' && line.level === level);
  proxy.writeConfig(text);
  if (random() < 0.5) proxy.child.signal('SIGHUP');
  await done;
}

const restore = (proxy, random) => reload(proxy, JSON.stringify(proxy.config), 'info', random);

/** Each has the `targets` of which it takes one, or with `takesAll` all. */
const FAULTS = {
  ...Object.fromEntries(
    Object.keys(MISDEEDS).map((kind) => [
      kind,
      {
        targets: (site) => site.nodes,
        strike: ([{ child }], random) => child.ask('misbehave', { kind, most: pick([3, 10, 40], random), ms: 500 }),
      },
    ]),
  ),
  kill: {
    targets: (site) => [site.application, ...site.mortals],
    strike: ([node], random, site) => replace(site, node, (child) => child.kill(), random),
  },
  drain: {
    targets: (site) => site.mortals,
    strike: ([node], random, site) => replace(site, node, (child) => child.drain(), random),
  },
  freeze: {
    targets: (site) => site.nodes,
    strike: ([{ child }], random) => child.freeze(3 * TIMEOUT_MS * random()).then(() => 1),
  },
  'freeze of all': {
    targets: (site) => site.nodes,
    takesAll: true,
    strike: (nodes, random) =>
      Promise.all(nodes.map(({ child }) => child.freeze(TIMEOUT_MS * (0.5 + random())))).then(() => 1),
  },
  trip: {
    targets: (site) => [site.elder, site.inbound],
    async strike([guarded]) {
      await askAdmin(guarded, '/hold/breaker', { name: guarded.config ? 'main' : 'node', hold: 'open' });
      await sleep(500);
      await askAdmin(guarded, '/hold/breaker', { name: guarded.config ? 'main' : 'node', hold: 'auto' });
      return 1;
    },
  },
  'new addresses': {
    targets: (site) => [site.elder],
    async strike([{ child }], random, site) {
      const guests = Array.from({ length: GUESTS }, () => site.newAddress());
      const served = async () =>
        (await Promise.all(guests.map((at) => child.ask('served', at)))).filter(Boolean).length;
      for (const at of guests) await child.ask('open', at);
      site.relist(guests);
      await until(async () => (await served()) === GUESTS, 4000);
      const met = await served();
      const [isAbrupt, isNewsLate] = [random() < 0.5, random() < 0.5];
      if (!isNewsLate) site.relist([], guests);
      await Promise.all(guests.map((at) => child.ask('close', { at, isAbrupt })));
      if (isNewsLate) site.relist([], guests);
      return met;
    },
  },
  'good config': {
    targets: (site) => site.proxies,
    async strike([proxy], random, site) {
      const { listeners, clusters } = proxy.config;
      const listen = site.newAddress();
      const cluster = `posts-${site.addressesUsed}`;
      const main = {
        ...listeners.main,
        maxConcurrency: pick([2, 50], random),
        routes: [...listeners.main.routes, { method: 'POST', cluster }],
      };
      const changed = {
        ...proxy.config,
        listeners: { main, [cluster]: { ...listeners.main, listen, cluster } },
        clusters: { ...clusters, fleet: { ...clusters.fleet, retry: { attempts: 2 } }, [cluster]: clusters.fleet },
      };
      await reload(proxy, JSON.stringify(changed), 'info', random);
      await sleep(1000);
      await restore(proxy, random);
      return 1;
    },
  },
  'bad config': {
    targets: (site) => site.proxies,
    async strike([proxy], random, site) {
      const { config } = proxy;
      const onTakenPort = { ...config.listeners.main, listen: site.elder.address };
      const mistakes = [
        JSON.stringify(config).slice(0, 60),
        JSON.stringify({ ...config, clusters: {} }),
        JSON.stringify({ ...config, listeners: { ...config.listeners, onTakenPort } }),
      ];
      await reload(proxy, pick(mistakes, random), 'error', random);
      await restore(proxy, random);
      return 1;
    },
  },
};

export class Faults {
  met;
  #site;
  #randomOf;
  #dealt = 0;

  /** Each fault draws from a stream of its own, so that the order in which they happen to end changes no choice. */
  constructor(site, randomOf) {
    this.#site = site;
    this.#randomOf = () => randomOf(this.#dealt++);
    this.forget();
  }

  forget() {
    this.met = Object.fromEntries(Object.keys(FAULTS).map((kind) => [kind, 0]));
  }

  get unmet() {
    return Object.keys(FAULTS).filter((kind) => this.met[kind] === 0);
  }

  /** Faults overlap, but those on one process take turns. */
  async round(kinds = Object.keys(FAULTS)) {
    const shuffle = this.#randomOf();
    const order = kinds.map((kind) => ({ kind, place: shuffle() })).sort((a, b) => a.place - b.place);
    const turns = new Map();
    for (const { kind } of order) {
      const { targets, takesAll, strike } = FAULTS[kind];
      const random = this.#randomOf();
      const victims = takesAll ? targets(this.#site) : [pick(targets(this.#site), random)];
      const turn = Promise.all(victims.map((victim) => turns.get(victim) ?? Promise.resolve())).then(async () => {
        const bites = await strike(victims, random, this.#site);
        this.met[kind] += bites;
      });
      for (const victim of victims) turns.set(victim, turn);
      await sleep(2 * MEAN_GAP_MS * shuffle());
    }
    await Promise.all(turns.values());
  }
}
