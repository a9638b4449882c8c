/**
 * Lets this CommonJS build and its dependencies run in an ESM bundle. There esbuild hands what it left out, such as
 * Node's own modules, to a global `require`, and throws if there is none. Every entry point loads this file first, so it
 * can import nothing. Anywhere else it does nothing.
 */
try {
  require('node:path');
} catch {
  const { createRequire } = process.getBuiltinModule('node:module');
  const path = process.getBuiltinModule('node:path');
  // Packages that were kept out of the bundle are looked for from the main script, which is usually the bundle.
  const value = createRequire(path.resolve(process.argv[1] ?? 'index.js'));
  Object.defineProperty(globalThis, 'require', { value, writable: true, configurable: true });
}
