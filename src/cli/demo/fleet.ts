/** Node processes on loopback, which can be killed, stopped and started again at the same addresses. */
import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { HOST, NODE_CALLS_PER_SECOND, type SetUp } from './service.js';

interface Running {
  readonly child: ChildProcess;
  readonly exited: Promise<void>;
}

export class Fleet {
  readonly addresses: readonly string[];
  readonly #setUp: SetUp;
  readonly #ports: readonly number[];
  readonly #running = new Map<number, Running>();
  readonly #live = new Set<number>();
  #isClosed = false;

  constructor(setUp: SetUp, ports: readonly number[]) {
    this.#setUp = setUp;
    this.#ports = ports;
    this.addresses = ports.map((port) => `http://${HOST}:${port}`);
  }

  /** The nodes that listen and have not been told to stop. */
  get liveNodes(): number {
    return this.#live.size;
  }

  get capacityPerSecond(): number {
    return this.liveNodes * NODE_CALLS_PER_SECOND;
  }

  /** Resolves when the node listens. */
  async start(index: number): Promise<void> {
    if (this.#isClosed) throw new Error('The fleet is closed');
    const child = fork(join(__dirname, 'node-process.js'), [this.#setUp, String(this.#ports[index])], {
      // Inside Kubernetes a guard gives 10 s of notice for the sake of an ingress, and these nodes are behind none.
      env: { ...process.env, KUBERNETES_SERVICE_HOST: undefined },
      execArgv: [],
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const exited = new Promise<void>((resolve) => child.on('close', () => resolve())).then(() => {
      this.#running.delete(index);
      this.#live.delete(index);
    });
    this.#running.set(index, { child, exited });

    const news = await new Promise<unknown>((resolve) => {
      child.once('message', resolve).on('error', (error) => resolve(error.message));
      void exited.then(() => resolve('its process ended'));
    });
    if (news !== 'listening') throw new Error(`The node at ${this.addresses[index]} did not start: ${String(news)}`);
    this.#live.add(index);
  }

  async startAll(): Promise<void> {
    await Promise.all(this.#ports.map((_, index) => this.start(index)));
  }

  /** As an orchestrator does it: SIGTERM, and SIGKILL if the node is still running after `graceMs`. */
  async stop(index: number, graceMs: number): Promise<'exited' | 'killed'> {
    const running = this.#running.get(index);
    if (running === undefined) return 'exited';
    const { child, exited } = running;
    this.#live.delete(index);
    // Windows has no SIGTERM that a process can handle.
    if (process.platform === 'win32') child.send('SIGTERM');
    else child.kill('SIGTERM');
    let wasKilled = false;
    const timer = setTimeout(() => (wasKilled = child.kill('SIGKILL')), graceMs);
    await exited;
    clearTimeout(timer);
    return wasKilled ? 'killed' : 'exited';
  }

  async killAll(): Promise<void> {
    const all = [...this.#running.values()];
    this.#live.clear();
    for (const { child } of all) child.kill('SIGKILL');
    await Promise.all(all.map(({ exited }) => exited));
  }

  /** Kills every node, and starts none again. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.killAll();
  }
}
