import { expect, it } from 'vitest';
import { steppedPipeline } from './support/pipeline.mjs';

it('counts only the first verdict, and frees its place once however often it is closed', () => {
  const { pipeline, start } = steppedPipeline({ maxConcurrency: 2 });
  const [permit] = [start(), start()];
  permit.settle('failure');
  permit.settle('success');
  permit.settle('ignored');
  expect(pipeline.snapshot().running).toBe(2);
  permit.close();
  permit.close();
  expect(pipeline.snapshot()).toMatchObject({ running: 1, outcomes: { success: 0, failure: 1 } });
});

it('counts an ignored answer neither way', () => {
  const { pipeline, start } = steppedPipeline();
  const permit = start();
  permit.settle('ignored');
  permit.settle('failure');
  expect(pipeline.snapshot()).toMatchObject({ running: 0, outcomes: { success: 0, failure: 0 } });
});
