/** A test whose nodes, clusters and processes are cleaned up after it, and checked for what they leak. */
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { test } from 'vitest';
import { createCluster } from '../../src/index.js';
import { ok, TestNode } from './nodes.mjs';
import { sum } from './sum.mjs';
import { until } from './wait.mjs';

const BUILT_PACKAGE = fileURLToPath(new URL('../../dist/index.js', import.meta.url));

class Rig {
  #nodes = [];
  #clusters = [];
  #children = [];

  node(handler = ok, options) {
    const node = new TestNode(handler, options);
    this.#nodes.push(node);
    return node.start();
  }

  nodes(count, handler, options) {
    return Promise.all(Array.from({ length: count }, () => this.node(handler, options)));
  }

  /** A node that refuses connections until it is started. */
  async stoppedNode(handler) {
    return (await this.node(handler)).stop();
  }

  cluster(nodes, options) {
    const cluster = createCluster({ nodes: [nodes].flat().map((node) => node.url ?? node), ...options });
    this.#clusters.push(cluster);
    return cluster;
  }

  /** Runs `source` in a process of its own, with the built package as `weirgate`. */
  script(source, env) {
    const prelude = `const weirgate = require(${JSON.stringify(BUILT_PACKAGE)});`;
    const child = spawn(process.execPath, ['-e', `${prelude} (async () => { ${source} })();`], {
      env: { ...process.env, ...env },
    });
    const script = { child, stdout: '', stderr: '', exited: once(child, 'close').then(([code]) => code) };
    child.stdout.on('data', (chunk) => (script.stdout += chunk));
    child.stderr.on('data', (chunk) => (script.stderr += chunk));
    this.#children.push(script);
    return script;
  }

  async dispose(checksLeaks) {
    for (const { child } of this.#children) child.kill('SIGKILL');
    try {
      if (checksLeaks) await this.#checkLeaks();
    } finally {
      await Promise.all(this.#nodes.map((node) => node.stop()));
      await Promise.all([...this.#clusters.map((each) => each.close()), ...this.#children.map((each) => each.exited)]);
    }
  }

  async #checkLeaks() {
    for (const cluster of this.#clusters) {
      const { calls, pending, waiting, outcomes, refused, nodes } = cluster.snapshot();
      const running = nodes.filter((node) => node.running !== 0);
      assert.deepEqual({ pending, waiting, running }, { pending: 0, waiting: 0, running: [] });
      assert.equal(calls, sum(outcomes) + sum(refused));
      await cluster.close();
    }
    // A server sees a connection close only when it reads from it.
    for (const node of this.#nodes) for (const request of node.requests) request.resume();
    await until(() => this.#nodes.every((node) => node.sockets.size === 0), 3000);
    await until(() => this.#clusters.every((cluster) => sum(streams(cluster)) === 0), 3000);
  }
}

export const it = test.extend({
  rig: async ({ task }, use) => {
    const rig = new Rig();
    await use(rig);
    await rig.dispose(task.result?.state !== 'fail');
  },
});

export const states = (cluster) => cluster.snapshot().nodes.map((node) => node.state);

export const streams = (cluster) => cluster.snapshot().nodes.map((node) => node.streams);

export const removals = (cluster) => sum(cluster.snapshot().nodes.map((node) => node.removals));

export const received = (nodes) => sum(nodes.map((node) => node.requests.length));

/** The outcomes that have happened at all. */
export const tally = ({ outcomes }) => Object.fromEntries(Object.entries(outcomes).filter(([, count]) => count > 0));
