// The course of a soak: a warm-up, a count at rest, the faults, a calm, and a second count.
import { setTimeout as sleep } from 'node:timers/promises';
import { CLUSTER_IDLE_MS } from '../../dist/transport/wire.js';
import { seededRandom } from '../../dist/sim/random.js';
import { scrape, statusOf, workIn } from './admin.mjs';
import { now } from './clock.cjs';
import { Faults } from './faults.mjs';
import { leaksBetween } from './leaks.mjs';
import { describe, Ledger } from './ledger.mjs';
import { Site } from './site.mjs';
import { TIMEOUT_MS } from './terms.mjs';
import { until } from './until.mjs';

/** For what comes within seconds on a quiet machine. Only a run that fails waits this long. */
const PATIENCE_MS = 40_000;
/** A step that takes longer hangs. */
const MAX_STEP_MS = 300_000;
const SCRAPE_MS = 1000;
const CALM_CALLS = 400;
const MAX_CALMS = 5;
const MAX_EXTRA_ROUNDS = 20;
export const MIN_SUCCESS = 0.5;

export class Run {
  /** For each lasting process, its `name` and its census `before` and `after`. */
  censuses = [];
  successShare = NaN;
  #verdict;
  #seed;
  #started = 0;

  constructor(seed, verdict) {
    this.#seed = seed;
    this.#verdict = verdict;
    this.site = new Site(verdict);
    this.ledger = new Ledger(verdict);
    this.faults = new Faults(this.site, (stream) => seededRandom(seed, 2 + stream));
  }

  async perform(forMs) {
    const { site, ledger, faults } = this;
    await step('the start', site.start(this.#seed));
    site.caller.child.on('calls', (calls) => calls.forEach((call) => ledger.enter(call)));
    site.caller.child.on('endedAgain', (id) => this.#verdict.fail('once', `call ${id} ended twice`));

    await this.#underLoad(async () => {
      await step('the warm-up', faults.round());
      await step('the recovery', this.#recover());
    });
    const before = await step(
      'the first count',
      this.#eachLasting(({ child }) => child.ask('census')),
    );
    await this.#underLoad(async () => {
      await this.#strike(forMs);
      await step('the calm', this.#calm());
    });
    this.censuses = await step(
      'the second count',
      this.#eachLasting((member, index) => this.#recount(member, before[index])),
    );

    ledger.judgeTimes((way) => [site.caller, site[way.split(' ')[0]] ?? []].flat().map(({ child }) => child));
    await step('the last drain', Promise.all([...site.proxies, site.elder].map(({ child }) => child.drain())));
    await ledger.judgeRuns(site.runsFile, this.#started);
  }

  #eachLasting(act) {
    return Promise.all(this.site.lasting.map(act));
  }

  async #underLoad(act) {
    const { child } = this.site.caller;
    let isOver = false;
    await child.ask('start');
    const scraping = async () => {
      for (; !isOver; await sleep(SCRAPE_MS)) await this.#eachLasting((member) => scrape(member, this.#verdict));
    };
    await Promise.all([
      scraping(),
      act().then(async () => {
        this.#started = await child.ask('stop');
        isOver = true;
      }),
    ]);
    await step('the rest', this.#rest());
  }

  async #rest() {
    await until(() => this.ledger.ended >= this.#started, PATIENCE_MS);
    await this.#eachLasting(async (member) => {
      let work;
      await until(async () => (work = workIn(await statusOf(member, this.#verdict))).length === 0, PATIENCE_MS);
      for (const [what, count] of work)
        this.#verdict.fail('counters', `${member.child.name} at rest: ${count} ${what}`);
    });
    await sleep(CLUSTER_IDLE_MS);
  }

  async #strike(forMs) {
    const { faults, ledger } = this;
    const tally = () => [ledger.outcomes.success ?? 0, ledger.ended - (ledger.outcomes.aborted ?? 0)];
    const [servedBefore, wantedBefore] = tally();
    faults.forget();
    for (const end = now() + forMs; now() < end;) await step('a round of faults', faults.round());
    // A fault misses if no call comes to its node meanwhile.
    for (let round = 0; round < MAX_EXTRA_ROUNDS && faults.unmet.length > 0; round++)
      await step('a round of faults', faults.round(faults.unmet));
    for (const kind of faults.unmet) this.#verdict.fail('faults', kind);
    const [served, wanted] = tally();
    this.successShare = (served - servedBefore) / (wanted - wantedBefore);
    if (!(this.successShare >= MIN_SUCCESS)) this.#verdict.fail('share', `only ${this.successShare.toFixed(2)} did`);
  }

  async #recover() {
    const { site } = this;
    let ailing;
    const isWell = async () => {
      const findings = await this.#eachLasting(async (member) => {
        const { clusters } = await statusOf(member, this.#verdict);
        const wanted = member === site.inbound ? [site.application.address] : [...site.listed];
        return Object.values(clusters)
          .flatMap(({ nodes, refusalRate }) => [
            ...nodes
              .filter(({ state }) => state !== 'in-service')
              .map(({ address, state }) => `has ${address} ${state}`),
            ...(nodes.length === wanted.length ? [] : [`has ${nodes.length} nodes of ${wanted.length}`]),
            ...(refusalRate.critical === 0 ? [] : ['throttles']),
          ])
          .map((finding) => `${member.child.name} still ${finding}`);
      });
      return (ailing = findings.flat()).length === 0;
    };
    if (!(await until(isWell, PATIENCE_MS))) for (const finding of ailing) this.#verdict.fail('calm', finding);
  }

  /** A stall of the machine is a fault too, so a calm that had a long one and lost calls is tried again. */
  async #calm() {
    const { site } = this;
    for (let calms = 1; ; calms++) {
      await this.#recover();
      const from = now();
      const calls = [];
      const collect = (ended) => calls.push(...ended.filter(({ startedAt }) => startedAt > from));
      site.caller.child.on('calls', collect);
      const hasEnough = await until(() => calls.length >= CALM_CALLS, PATIENCE_MS);
      site.caller.child.off('calls', collect);
      if (!hasEnough) this.#verdict.fail('calm', `only ${calls.length} calls ended`);
      const failed = calls.filter(({ outcome }) => outcome !== 'success' && outcome !== 'aborted');
      const wasStalled = [...site.lasting, ...site.nodes].some(
        ({ child }) => child.stalledMs(from, now()) > TIMEOUT_MS / 2,
      );
      if (failed.length > 0 && wasStalled && calms < MAX_CALMS) continue;
      return failed.forEach((call) => this.#verdict.fail('calm', describe(call)));
    }
  }

  async #recount({ child }, before) {
    let after;
    await until(async () => leaksBetween(before, (after = await child.ask('census'))).length === 0, PATIENCE_MS);
    for (const [check, growth] of leaksBetween(before, after)) this.#verdict.fail(check, `${child.name}: ${growth}`);
    return { name: child.name, before, after };
  }
}

function step(name, work) {
  let timer;
  const hang = new Promise((_, reject) => (timer = setTimeout(() => reject(new Error(`${name} hangs`)), MAX_STEP_MS)));
  return Promise.race([work, hang]).finally(() => clearTimeout(timer));
}
