import { describe, expect, it } from 'vitest';
import { GuardCore } from '../../src/api/guard/core.js';
import { until } from '../support/wait.mjs';
import { requestWith, steppedPipeline } from './support/pipeline.mjs';

describe('requests that wait as observe-only mode begins', () => {
  /** One runs and the others wait. A busy server gets to those only later. */
  function switched(waiting, options, terms) {
    const rig = steppedPipeline({ maxConcurrency: 1, ...options });
    rig.start();
    for (let count = 0; count < waiting; count++) rig.arrive('critical', terms);
    rig.pipeline.settings.observeOnly = true;
    return rig;
  }

  function takeAll({ pipeline }) {
    while (pipeline.take() !== undefined);
    return pipeline.snapshot();
  }

  /** `arrive` returns the permit. */
  function coreOfOnePlace(onTestFinished) {
    const drain = { admits: () => true, phase: 'serving' };
    const core = new GuardCore({ maxConcurrency: 1, switches: false }, () => {}, drain);
    onTestFinished(() => core.stop());
    const started = [];
    const arrive = (id) => {
      let permit;
      const request = requestWith({ attach: (given) => (permit = given), start: () => started.push(id) });
      core.pipeline.admit({ read: (next) => next(request) });
      return permit;
    };
    return { core, started, arrive };
  }

  it.for([
    ['maxWaitMs', { maxWaitMs: 100 }],
    ['their deadline', {}, { deadline: { timeLeftMs: 100, isTrusted: true } }],
    ['the longest wait of all', {}],
  ])('all start, also past %s', ([, options, terms]) => {
    const rig = switched(5, options, terms);
    rig.clock.advanceTo(60_000);
    expect(takeAll(rig)).toMatchObject({ requests: 6, started: 6, waiting: 0 });
    expect(rig.refusals).toEqual([]);
  });

  it('all start, also if one more finds the queue full', () => {
    const rig = switched(10_000);
    rig.arrive();
    expect(takeAll(rig)).toMatchObject({ requests: 10_002, started: 10_002 });
  });

  it('are refused after all if it ends before their turn', () => {
    const rig = switched(2, { maxWaitMs: 100 });
    rig.clock.advanceTo(500);
    rig.pipeline.settings.observeOnly = false;
    rig.clock.advanceTo(600);
    expect(takeAll(rig)).toMatchObject({ started: 1, waiting: 0, refused: { overloaded: 2 } });
  });

  it('come after a slow upload whose end waited for a place', async ({ onTestFinished }) => {
    const { core, started, arrive } = coreOfOnePlace(onTestFinished);
    const upload = arrive('upload');
    await until(() => started.length === 1);
    upload.noteUploading(() => true);
    arrive('other');
    await until(() => started.length === 2);
    upload.noteUploaded(() => started.push('its end'));
    arrive('waiting');
    core.holdObserveOnly('on');
    await until(() => started.includes('waiting'));
    expect(started).toEqual(['upload', 'other', 'its end', 'waiting']);
  });

  it('do not grow in number, since each arrival starts one', async ({ onTestFinished }) => {
    const { core, started, arrive } = coreOfOnePlace(onTestFinished);
    for (const id of [0, 1, 2]) arrive(id);
    await until(() => started.length === 1);
    core.holdObserveOnly('on');
    for (const id of [3, 4, 5]) arrive(id);
    expect(core.pipeline.snapshot()).toMatchObject({ started: 4, waiting: 2 });
    await until(() => started.length === 6);
    expect(started).toEqual([0, 1, 2, 3, 4, 5]);
  });
});
