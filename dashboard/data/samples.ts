import type { Sample } from '../../src/admin/traffic.js';
import { keyOf, type PartName } from './parts.js';

export type Tracks = ReadonlyMap<string, readonly Sample[]>;
export type TrafficAnswer = readonly (PartName & { readonly samples: readonly Sample[] })[];

const MAX_SAMPLES = 600;
const MAX_STEP_MS = 3000;

/** What came before a restart is kept, since the new process cannot tell it. */
export function extended(tracks: Tracks, answer: TrafficAnswer): Tracks {
  return new Map(
    answer.map(({ samples, ...part }) => {
      const older = tracks.get(keyOf(part))?.filter(({ time }) => time < (samples[0]?.time ?? Infinity)) ?? [];
      return [keyOf(part), [...older, ...samples].slice(-MAX_SAMPLES)];
    }),
  );
}

/** A line must not be drawn across a time that nobody measured. */
export function withGaps(samples: readonly Sample[]): (Partial<Sample> & Pick<Sample, 'time'>)[] {
  return samples.flatMap((sample, index) => {
    const before = samples[index - 1]?.time ?? sample.time;
    return sample.time - before > MAX_STEP_MS ? [{ time: before + 1 }, sample] : [sample];
  });
}
