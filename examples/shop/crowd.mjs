// Shoppers who know nothing of weirgate: a calm, a rush of three times what the shop can serve in full, and a calm.
// They run in a process of their own, so that a busy shop does not slow them down.
import { setTimeout as sleep } from 'node:timers/promises';

const [shop] = process.argv.slice(2);
const VISITS = [...Array(8).fill('GET /products/kettle'), 'POST /orders', 'POST /reviews'];

process.on('disconnect', () => process.exit());

async function visit(route) {
  const [method, path] = route.split(' ');
  try {
    const answer = await fetch(shop + path, { method, signal: AbortSignal.timeout(5000) });
    await answer.arrayBuffer();
    const refusal = answer.headers.get('weirgate-refused');
    return refusal ? `refused as ${refusal}` : `answered ${answer.status}`;
  } catch {
    return 'unanswered';
  }
}

async function phase(name, perSecond, seconds) {
  console.log(`\n${name}: ${perSecond} requests a second for ${seconds} s`);
  const startedAt = performance.now();
  const visits = [];
  for (let sent = 0; sent < perSecond * seconds; sent++) {
    const earlyMs = startedAt + (1000 * sent) / perSecond - performance.now();
    if (earlyMs > 0) await sleep(earlyMs);
    visits.push(visit(VISITS[sent % VISITS.length]));
  }
  const counts = new Map();
  for (const result of await Promise.all(visits)) counts.set(result, (counts.get(result) ?? 0) + 1);
  console.log(`  ${[...counts].map(([result, count]) => `${count} ${result}`).join(', ')}`);
}

await phase('Calm', 10, 1);
await phase('Rush', 190, 3);
await phase('Calm again', 10, 2);
process.exit();
