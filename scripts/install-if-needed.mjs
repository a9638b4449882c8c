// Lets `npm start` and `npm test` work on a fresh clone, without paying for an install on every run.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

const hasCompiler = changedAt('node_modules/typescript/package.json') > 0;
if (!hasCompiler || changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.log('Installing dependencies...');
  execSync('npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error', { stdio: 'inherit' });
}
