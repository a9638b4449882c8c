// Starts from an empty dist, so that a deleted source file leaves nothing behind in the package.
import { spawnSync } from 'node:child_process';
import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import { build } from 'esbuild';

const noticeOf = (name) => `/*! ${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, 'utf8').trim()}\n*/`;

rmSync('dist', { recursive: true, force: true });
const { status } = spawnSync('tsc', { stdio: 'inherit', shell: true });
if (status !== 0) process.exit(status ?? 1);
chmodSync('dist/cli/main.js', 0o755);

// The decoder comes only as an ES module, which Jest cannot require.
await build({
  stdin: {
    contents: "export { getBOMEncoding, legacyHookDecode } from '@exodus/bytes/encoding-lite.js';",
    resolveDir: '.',
  },
  outfile: 'dist/encoding.js',
  bundle: true,
  platform: 'node',
  banner: { js: noticeOf('@exodus/bytes') },
});

// Only a proxy that is asked for spans loads the SDK, so it is not worth a dependency for everyone.
await build({
  entryPoints: ['src/proxy/span-export.ts'],
  outfile: 'dist/proxy/span-export.js',
  bundle: true,
  minify: true,
  platform: 'node',
  mainFields: ['module', 'main'],
  banner: { js: noticeOf('@opentelemetry/sdk-trace-base') },
});

const { outputFiles } = await build({
  entryPoints: ['dashboard/main.tsx', 'dashboard/styles/main.css'],
  outdir: 'dist',
  write: false,
  entryNames: 'dashboard',
  bundle: true,
  minify: true,
  target: ['chrome111', 'firefox121', 'safari16.4'],
  banner: { js: `${noticeOf('preact')}\n${noticeOf('uplot')}`, css: noticeOf('uplot') },
});
const files = Object.fromEntries(outputFiles.map(({ path, text }) => [basename(path), text]));
writeFileSync(
  'dist/dashboard.json',
  JSON.stringify({ ...files, 'index.html': readFileSync('dashboard/index.html', 'utf8') }),
);
