/**
 * A scheduler with a first-in-first-out queue, on a model of Node's event loop. Each turn runs the timers that are due,
 * reads what has come, accepts one connection, and then runs the immediates.
 */
import { Pacer } from '../../../src/guard/scheduler/pacer.js';
import { Scheduler } from '../../../src/guard/scheduler/scheduler.js';
import { SimulatedClock } from '../../../src/sim/clock.js';
import { seededRandom } from '../../../src/sim/random.js';

const COST_MS = { turn: 0.01, read: 0.05, accept: 0.1, answer: 0.05 };
const USUAL_WEIGHT = 0.1;

export class ScheduledLoop {
  now = 0;
  random = seededRandom(1);
  queue = [];
  turns = 0;
  #idleMs = 0;
  #usualMs = 0;
  #timers = new SimulatedClock();
  #callers = new SimulatedClock();
  #immediates = [];
  #promised = [];
  #unaccepted = [];
  #unread = [];
  #scheduler;

  constructor(PacerClass = Pacer) {
    const loop = {
      now: () => this.now,
      idleMs: () => this.#idleMs,
      nextTurn: (run) => this.#immediates.push(run),
      afterPromises: (run) => this.afterPromises(run),
      after: (delayMs, run) => this.after(delayMs, run),
    };
    this.#scheduler = new Scheduler(() => this.queue.shift(), new PacerClass(loop));
  }

  compute(ms) {
    this.now += ms;
  }

  after(delayMs, run) {
    this.#timers.setTimer(this.now + Math.max(1, delayMs) - this.#timers.now(), () => this.#call(run));
  }

  afterPromises(run) {
    this.#promised.push(run);
  }

  noteLeft() {
    this.#scheduler.noteLeft();
  }

  get hasTimers() {
    return this.#timers.nextAt < Infinity;
  }

  /** Background work: one piece in every turn. */
  fill(pieceMs, until = Infinity) {
    if (this.now < until) this.#immediates.push(() => (this.compute(pieceMs()), this.fill(pieceMs, until)));
  }

  /**
   * Runs the loop while requests for `handle(answer)` come.
   * Each gets a `sentAt`, `readAt`, `startedAt`, `turn` and `endedAt`.
   */
  offer(perSecond, forMs, handle, { areConnecting = false } = {}) {
    const sent = [];
    for (let inMs = 0; inMs < forMs; inMs += (2000 * this.random()) / perSecond)
      sent.push(this.send(handle, { inMs, areConnecting }));
    this.run(forMs);
    return sent;
  }

  send(handle, { inMs = 0, areConnecting = false } = {}) {
    const request = { handle, sentAt: this.now + inMs, readAt: Infinity, startedAt: Infinity, endedAt: Infinity };
    const line = areConnecting ? this.#unaccepted : this.#unread;
    this.#callers.setTimer(request.sentAt - this.#callers.now(), () => line.push(request));
    return request;
  }

  run(forMs) {
    for (const endsAt = this.now + forMs; this.now < endsAt;) {
      this.turns++;
      this.compute(COST_MS.turn);
      this.#timers.advanceTo(this.now);
      this.#idleUntil(endsAt);
      this.#callers.advanceTo(this.now);
      for (const request of this.#unread.splice(0)) this.#read(request);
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
    for (let next = run; next !== undefined; next = this.#promised.shift()) next();
  }

  #accept() {
    this.compute(COST_MS.accept);
    this.#scheduler.noteConnection();
    this.#unread.push(this.#unaccepted.shift());
  }

  #read(request) {
    this.compute(COST_MS.read);
    request.readAt = this.now;
    const answer = () => {
      this.compute(COST_MS.answer);
      request.endedAt = this.now;
      work.isAtWork = false;
      this.#usualMs += (this.now - request.startedAt - this.#usualMs) * (this.#usualMs === 0 ? 1 : USUAL_WEIGHT);
    };
    const start = () => {
      Object.assign(work, { isAtWork: true, usualMs: this.#usualMs });
      request.startedAt = this.now;
      request.turn = this.turns;
      request.handle(answer);
    };
    const work = { usualMs: 0, isAtWork: false, start };
    this.queue.push(work);
    this.#scheduler.wake();
  }
}
