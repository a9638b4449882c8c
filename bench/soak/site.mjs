// The processes of a soak, their addresses and their files.
import { once } from 'node:events';
import { mkdtempSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Child } from './child.mjs';
import { CLUSTER_OPTIONS, DRAIN, twinOf } from './terms.mjs';

const FIRST_HOST = 0x7f4d0001;
const MORTAL_NODES = 2;

const dotted = (host) => [24, 16, 8, 0].map((shift) => (host >> shift) & 255).join('.');

function replaceFile(file, text) {
  writeFileSync(`${file}.new`, text);
  renameSync(`${file}.new`, file);
}

export class Site {
  addressesUsed = 0;
  listed = new Set();
  #folder = mkdtempSync(join(tmpdir(), 'weirgate-soak-'));
  #nodesFile = join(this.#folder, 'nodes');
  runsFile = join(this.#folder, 'runs');
  #port;
  #keepsFiles = false;
  #verdict;

  constructor(verdict) {
    this.#verdict = verdict;
    process.on('exit', () => this.#keepsFiles || rmSync(this.#folder, { recursive: true, force: true }));
  }

  async start(seed) {
    // All addresses share this port. While it is held, no stranger can listen on it for every address, and so none
    // can get the calls to a node that has died.
    const holder = createServer().listen(0, dotted(FIRST_HOST));
    await once(holder, 'listening');
    this.#port = holder.address().port;

    const source = `file://${this.#nodesFile}`;
    [this.elder, this.application, ...this.mortals] = await Promise.all([
      this.startNode('lasting node', { admin: this.newAddress() }),
      this.startNode('application', { isGuarded: false }),
      ...Array.from({ length: MORTAL_NODES }, () => this.startNode('node')),
    ]);
    const twins = `${source}-twins`;
    this.inbound = await this.#startProxy(
      'inbound',
      this.application.address,
      `h2c://${twinOf(this.application.address)}`,
    );
    this.relist([this.elder, this.inbound, ...this.mortals].map(({ address }) => address));
    this.outbound = await this.#startProxy('outbound', source, twins);
    const proxies = { outbound: this.outbound.address, inbound: this.inbound.address };
    this.caller = await this.#startScript('caller', 'caller.mjs', {
      nodes: source,
      twins,
      admin: this.newAddress(),
      proxies,
      seed,
    });
  }

  get nodes() {
    return [this.elder, this.application, ...this.mortals];
  }

  get proxies() {
    return [this.outbound, this.inbound];
  }

  /** Those that run the product from start to end. Each has an admin endpoint. */
  get lasting() {
    return [this.caller, ...this.proxies, this.elder];
  }

  /** Returns the folder, which has the proxies' access logs. */
  keepFiles() {
    this.#keepsFiles = true;
    return this.#folder;
  }

  newAddress() {
    return `${dotted(FIRST_HOST + ++this.addressesUsed)}:${this.#port}`;
  }

  relist(added, removed = []) {
    for (const address of added) this.listed.add(address);
    for (const address of removed) this.listed.delete(address);
    replaceFile(this.#nodesFile, [...this.listed].map((address) => `http://${address}\n`).join(''));
    // A proxy takes both versions at one address.
    const twins = [...this.listed].map((address) => (address === this.inbound.address ? address : twinOf(address)));
    replaceFile(`${this.#nodesFile}-twins`, twins.map((address) => `h2c://${address}\n`).join(''));
  }

  startNode(name, { address = this.newAddress(), isGuarded = true, admin } = {}) {
    return this.#startScript(name, 'node.mjs', { address, isGuarded, admin, runsFile: this.runsFile });
  }

  async #startScript(name, file, settings) {
    const child = new Child(name, file, [JSON.stringify(settings)], this.#verdict);
    await once(child, 'ready');
    return { child, ...settings };
  }

  async #startProxy(role, nodes, twins) {
    const [address, admin] = [this.newAddress(), this.newAddress()];
    const file = join(this.#folder, `${role}.json`);
    const config = {
      listeners: {
        main: {
          listen: address,
          role,
          cluster: 'fleet',
          routes: [{ path: '/twins/*', cluster: 'twins' }],
          drain: DRAIN,
        },
      },
      clusters: { fleet: { nodes, ...CLUSTER_OPTIONS }, twins: { nodes: twins, ...CLUSTER_OPTIONS } },
      admin,
      accessLog: join(this.#folder, `${role}.log`),
    };
    const writeConfig = (text) => replaceFile(file, text);
    writeConfig(JSON.stringify(config));
    const child = new Child(`${role} proxy`, '../../dist/cli/main.js', ['proxy', '--config', file], this.#verdict);
    await child.logged(({ event }) => event === 'admin');
    return { child, address, admin, config, writeConfig };
  }
}
