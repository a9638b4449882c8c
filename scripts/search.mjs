// A long batch of the fault search. Without SEED it starts somewhere new each time, and says where.
import { spawnSync } from 'node:child_process';

const { SEED = String(Math.floor(Math.random() * 1e9)), RUNS = '3000' } = process.env;
console.log(`Searching with SEED=${SEED} RUNS=${RUNS}`);
const options = { env: { ...process.env, SEED, RUNS }, stdio: 'inherit', shell: true };
process.exitCode = spawnSync('vitest run --project first-seeds fault-search', options).status ?? 1;
