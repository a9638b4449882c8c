// Runs a module as it is, prints its guard's events, and holds its features as standard input says.
import { createInterface } from 'node:readline';

const hosted = await import(process.argv[2]);

hosted.guard.on('feature', ({ name, enabled }) => console.log(`Event ${name} ${enabled ? 'on' : 'off'}`));
hosted.guard.on('feature', ({ causes }) => causes.forEach((cause) => console.log(`Cause ${cause}`)));
hosted.guard.on('shedding', ({ active }) => console.log(`Event shedding ${active ? 'on' : 'off'}`));

for await (const line of createInterface(process.stdin)) {
  const { id, feature, hold } = JSON.parse(line);
  hosted[feature].hold(hold);
  console.log(`Held ${id}.`);
}
