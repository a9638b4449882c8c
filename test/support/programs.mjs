import { spawnSync } from 'node:child_process';

/** In CI, something missing that tests need is a failure, and elsewhere a warning. */
export function isAvailable(isThere, advice) {
  if (isThere) return true;
  if (process.env.CI) throw new Error(advice);
  console.warn(`${advice} The tests that need it are skipped.`);
  return false;
}

export function hasProgram(name, howToInstall, versionFlag = '--version') {
  const isThere = spawnSync(name, [versionFlag]).error === undefined;
  return isAvailable(isThere, `${name} is not on PATH. Install it with ${howToInstall}.`);
}
