// Holds the layers: a folder imports only from itself and from the rows below it, and no files import in a circle.
// Usage: node scripts/check-imports.mjs [SOURCE_FOLDER]
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative, sep } from 'node:path';
import { parseSync, Visitor } from 'oxc-parser';

const ROWS = [
  ['cli'],
  ['proxy', 'demo'],
  ['.'], // The package's entry files.
  ['opentelemetry'],
  ['admin'],
  ['api'],
  ['telemetry'],
  ['discovery'],
  ['transport', 'bullmq', 'sim'],
  ['cluster', 'guard'],
  ['runtime', 'terminal'],
  ['policy'],
  ['config'],
  ['text'],
];
// The simulator runs these folders, so they can depend on no package and on no part of Node.
const SELF_CONTAINED = ['policy', 'cluster', 'guard'];

const root = process.argv[2] ?? 'src';
const folderOf = (path) => (path.includes(sep) ? path.split(sep)[0] : '.');
const rowOf = (folder) => ROWS.findIndex((row) => row.includes(folder));

function specifiersIn(file) {
  const { program, errors } = parseSync(file, readFileSync(join(root, file), 'utf8'));
  if (errors.length > 0) throw new Error(`${file}: ${errors[0].message}`);
  const found = [];
  const note = (literal) => typeof literal?.value === 'string' && found.push(literal.value);
  const noteSource = (node) => note(node.source);
  new Visitor({
    ImportDeclaration: noteSource,
    ImportExpression: noteSource,
    ExportAllDeclaration: noteSource,
    ExportNamedDeclaration: noteSource,
    TSImportType: noteSource,
    TSExternalModuleReference: (node) => note(node.expression),
    CallExpression: (node) => node.callee.name === 'require' && note(node.arguments[0]),
  }).visit(program);
  return found;
}

function faultsIn(file) {
  const from = folderOf(file);
  if (rowOf(from) < 0) return [`${file}: the folder "${from}" is in no row`];
  return specifiersIn(file).flatMap((specifier) => {
    if (!specifier.startsWith('.')) {
      return SELF_CONTAINED.includes(from) ? [`${file}: ${from} may not import "${specifier}"`] : [];
    }
    const to = folderOf(relative(root, join(root, dirname(file), specifier)));
    return to === from || rowOf(to) > rowOf(from) ? [] : [`${file}: ${from} may not import from ${to}`];
  });
}

/** Types count too, since a reader must follow them as well. Gives each circle once. */
function circlesIn(files) {
  const importsOf = (file) =>
    specifiersIn(file)
      .filter((specifier) => specifier.startsWith('.'))
      .map((specifier) => join(dirname(file), specifier).replace(/\.js$/, '.ts'))
      .filter((target) => files.includes(target));
  const done = new Set();
  const from = (file, path) => {
    if (path.includes(file)) return [`a circle: ${[...path.slice(path.indexOf(file)), file].join(' -> ')}`];
    if (done.has(file)) return [];
    done.add(file);
    return [...new Set(importsOf(file))].flatMap((target) => from(target, [...path, file]));
  };
  return files.flatMap((file) => from(file, []));
}

const files = readdirSync(root, { recursive: true, encoding: 'utf8' })
  .filter((file) => /\.[cm]?tsx?$/.test(file))
  .sort();
const faults =
  files.length === 0 ? [`${root} holds no source file`] : [...files.flatMap(faultsIn), ...circlesIn(files)];
console.log(faults.length === 0 ? `Imports point down in all ${files.length} files.` : faults.join('\n'));
process.exitCode = faults.length === 0 ? 0 : 1;
