/**
 * The real pipeline and scheduler on a model of Node's event loop. Time passes only as work takes it or the loop idles.
 * Each turn runs the timers that are due, reads what has come on open connections, accepts one connection, and then
 * runs the immediates.
 */
import { Pipeline } from '../../../src/guard/pipeline.js';
import { Pacer } from '../../../src/guard/scheduler/pacer.js';
import { Scheduler } from '../../../src/guard/scheduler/scheduler.js';
import { SimulatedClock } from '../../../src/sim/clock.js';
import { seededRandom } from '../../../src/sim/random.js';

const COST_MS = { turn: 0.01, read: 0.1, answer: 0.1 };
const POOL_SIZE = 2;

export class SimulatedServer {
  now = 0;
  /** Each has its `sentAt`, and once it is answered its `endedAt` and its `result`: `served`, or why it was refused. */
  requests = [];
  sheddingEvents = [];
  #idleMs = 0;
  #timers = new SimulatedClock();
  #callers = new SimulatedClock();
  #immediates = [];
  #afterPromises = [];
  #unaccepted = [];
  #unread = [];
  #pool = { free: POOL_SIZE, waiting: [] };
  #acceptMs;
  #random;
  #scheduler;
  #pipeline;

  constructor({ seed, acceptMs = 0.1 }) {
    this.#acceptMs = acceptMs;
    this.#random = seededRandom(seed);
    const now = () => this.now;
    const after = (delayMs, run) => this.after(delayMs, run);
    const loop = {
      now,
      after,
      idleMs: () => this.#idleMs,
      nextTurn: (run) => this.#immediates.push(run),
      afterPromises: (run) => this.#afterPromises.push(run),
    };
    this.#scheduler = new Scheduler((at) => this.#pipeline.take(at), new Pacer(loop));
    this.#pipeline = new Pipeline(
      { maxConcurrency: undefined, observeOnly: false },
      {
        clock: { now, setBackgroundTimer: after },
        drain: { admits: () => true },
        onWork: () => this.#scheduler.wake(),
        onRefusal: () => this.#scheduler.noteRefusal(),
        onLeft: () => this.#scheduler.noteLeft(),
        onShedding: (active) => this.sheddingEvents.push(active),
      },
    );
  }

  snapshot() {
    return this.#pipeline.snapshot();
  }

  // For handlers.

  compute(ms) {
    this.now += ms;
  }

  after(delayMs, run) {
    const dueAt = this.now + Math.max(1, delayMs);
    return this.#timers.setTimer(dueAt - this.#timers.now(), () => this.#call(run));
  }

  usePool(ms, done) {
    const pool = this.#pool;
    const use = () => this.after(ms, () => (pool.free++, pool.waiting.shift()?.(), done()));
    if (pool.free-- > 0) use();
    else pool.waiting.push(use);
  }

  fillLoop(pieceMs) {
    this.#immediates.push(() => (this.compute(pieceMs), this.fillLoop(pieceMs)));
  }

  // For callers.

  /** `handle(answer, permit)` is the handler. */
  send({
    handle,
    inMs = 0,
    path = '/work',
    criticality = 'critical',
    isOnNewConnection = false,
    timeoutMs = Infinity,
  }) {
    const request = { handle, path, criticality, timeoutMs, sentAt: this.now + inMs };
    this.requests.push(request);
    const line = isOnNewConnection ? this.#unaccepted : this.#unread;
    this.#callers.setTimer(request.sentAt - this.#callers.now(), () => line.push(request));
    return request;
  }

  /** Sends `termsOf(index)` at random moments whatever comes back, and runs the loop meanwhile. */
  offer(perSecond, forMs, termsOf) {
    const sent = [];
    for (let inMs = 0; inMs < forMs; inMs += (2000 * this.#random()) / perSecond)
      sent.push(this.send({ ...termsOf(sent.length), inMs }));
    this.run(forMs);
    return sent;
  }

  run(forMs) {
    for (const endsAt = this.now + forMs; this.now < endsAt;) {
      this.compute(COST_MS.turn);
      this.#timers.advanceTo(this.now);
      this.#idleUntil(endsAt);
      this.#callers.advanceTo(this.now);
      for (const request of this.#unread.splice(0)) this.#call(() => this.#read(request));
      if (this.#unaccepted.length > 0) this.#accept();
      for (const run of this.#immediates.splice(0)) this.#call(run);
    }
  }

  #idleUntil(limit) {
    if (this.#immediates.length + this.#unread.length + this.#unaccepted.length > 0) return;
    const wakesAt = Math.max(this.now, Math.min(limit, this.#timers.nextAt, this.#callers.nextAt));
    this.#idleMs += wakesAt - this.now;
    this.now = wakesAt;
  }

  #call(run) {
    for (let next = run; next !== undefined; next = this.#afterPromises.shift()) next();
  }

  #accept() {
    this.compute(this.#acceptMs);
    this.#scheduler.noteConnection();
    this.#unread.push(this.#unaccepted.shift());
  }

  #read(request) {
    let permit;
    const end = (result) => {
      this.compute(COST_MS.answer);
      Object.assign(request, { result, endedAt: this.now });
      permit.close();
    };
    const incoming = {
      method: 'GET',
      path: request.path,
      criticality: request.criticality,
      deadline: { timeLeftMs: Infinity, isTrusted: false },
      timeoutMs: request.timeoutMs,
      isExempt: false,
      attach: (given) => (permit = given),
      start: () => request.handle(() => (permit.settle('success'), end('served')), permit),
      refuse: ({ reason }) => end(reason),
    };
    this.compute(COST_MS.read);
    this.#pipeline.admit({ read: (next) => next(incoming) });
  }
}
