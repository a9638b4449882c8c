import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { describe, test } from 'vitest';
import { folderWith } from './proxy/support/process.mjs';
import { PROGRAMS } from './support/entry-programs.mjs';
import { hasRedis, startRedis } from './support/redis.mjs';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

/** In a folder from which no package can be found, unless some are `external`. */
async function outputOf(context, contents, options, args = []) {
  const cwd = folderWith(context);
  if (options.external) symlinkSync(join(ROOT, 'node_modules'), join(cwd, 'node_modules'), 'junction');
  const extension = options.format === 'esm' ? '.mjs' : '.cjs';
  const outfile = join(cwd, `stdin${extension}`);
  const { warnings } = await build({
    stdin: { contents, resolveDir: ROOT },
    bundle: true,
    platform: 'node',
    outdir: cwd,
    outExtension: { '.js': extension },
    logLevel: 'silent',
    ...options,
  });
  context.expect(warnings).toEqual([]);
  const running = promisify(execFile)(process.execPath, [outfile, ...args], { cwd, signal: context.signal });
  return (await running).stdout.trim();
}

describe.for([
  { format: 'esm', minify: true },
  { format: 'esm', splitting: true },
  { format: 'cjs', minify: false },
])('a bundle with %j', (options) => {
  test.for(Object.keys(PROGRAMS))('runs %s', async (entry, context) => {
    const args = [];
    if (entry === 'weirgate/bullmq') {
      context.skip(!hasRedis);
      const redis = await startRedis();
      context.onTestFinished(() => redis.close());
      args.push(`redis://127.0.0.1:${redis.port}`);
    }
    context.expect(await outputOf(context, PROGRAMS[entry], options, args)).toBe('ok');
  });
});

test('an ESM bundle finds a peer that was kept out of it', async (context) => {
  const options = { format: 'esm', external: ['@grpc/grpc-js'] };
  context.expect(await outputOf(context, PROGRAMS['weirgate/grpc'], options)).toBe('ok');
});

test('a program that is not bundled gets no global require', async (context) => {
  const imports = ['index', 'admin'].map(
    (name) => `await import(${JSON.stringify(new URL(`../dist/${name}.js`, import.meta.url))});`,
  );
  const cwd = folderWith(context, { 'main.mjs': `${imports.join('')} console.log(typeof require);` });
  context.expect((await promisify(execFile)(process.execPath, ['main.mjs'], { cwd })).stdout).toBe('undefined\n');
});
