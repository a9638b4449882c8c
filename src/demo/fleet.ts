/** Node processes on loopback, which can be killed, stopped and started again at the same addresses. */
import { type ChildProcess, fork } from 'node:child_process';
import { join } from 'node:path';
import { callsPerSecondAt, type Condition, HOST, SERVICE_MS, type SetUp } from './service.js';

interface Running {
  readonly child: ChildProcess;
  readonly exited: Promise<void>;
}

export class Fleet {
  readonly addresses: readonly string[];
  readonly #setUp: SetUp;
  readonly #ports: readonly number[];
  readonly #serviceMs: number;
  readonly #running = new Map<number, Running>();
  readonly #live = new Set<number>();
  #isClosed = false;

  constructor(setUp: SetUp, ports: readonly number[], serviceMs: number = SERVICE_MS) {
    this.#serviceMs = serviceMs;
    this.#setUp = setUp;
    this.#ports = ports;
    this.addresses = ports.map((port) => `http://${HOST}:${port}`);
  }

  /** The nodes that listen and have not been told to stop. */
  get liveNodes(): number {
    return this.#live.size;
  }

  get capacityPerSecond(): number {
    return this.liveNodes * callsPerSecondAt(this.#serviceMs);
  }

  isLive(index: number): boolean {
    return this.#live.has(index);
  }

  /** Resolves when the node listens. */
  async start(index: number): Promise<void> {
    if (this.#isClosed) throw new Error('The fleet is closed');
    const child = fork(
      join(__dirname, 'node-process.js'),
      [this.#setUp, String(this.#ports[index]), String(this.#serviceMs)],
      {
        execArgv: [],
        stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      },
    );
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
    if (!child.killed) this.#live.add(index);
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

  setCondition(index: number, condition: Condition): void {
    // A node that has just died cannot be told, and need not be.
    this.#running.get(index)?.child.send(condition, () => {});
  }

  /** Resolves when the node's port is free. */
  async kill(index: number): Promise<void> {
    const running = this.#running.get(index);
    this.#live.delete(index);
    running?.child.kill('SIGKILL');
    await running?.exited;
  }

  async killAll(): Promise<void> {
    await Promise.all(this.#ports.map((_, index) => this.kill(index)));
  }

  /** Kills every node, and starts none again. */
  close(): Promise<void> {
    this.#isClosed = true;
    return this.killAll();
  }
}
