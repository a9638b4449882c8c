import { execFileSync } from 'node:child_process';
import { fileAt } from './processes.mjs';

const TURNS = 5;

/** Each import is the first in a process of its own. */
export function measureImports(names, count) {
  const once = (name) => {
    const script = `const at = performance.now(); require('${name}'); console.log(performance.now() - at)`;
    return 1e6 * Number(execFileSync(process.execPath, ['-e', script], { cwd: fileAt('../..'), timeout: 30_000 }));
  };
  return Array.from({ length: count * TURNS }, () => names.map(once));
}
