// What people and other programs rely on, and no type shows: flags, routes, metrics, headers and the like.
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { CONTROLS } from '../../dist/admin/controls.js';
import { METRICS } from '../../dist/admin/metrics/metric-list.js';
import { read } from '../../dist/admin/reading.js';
import { routesFor } from '../../dist/admin/routes.js';
import { watch } from '../../dist/admin/watched.js';
import { program } from '../../dist/cli/program.js';
import { createBreaker, createCluster, createGuard, createThrottle } from '../../dist/index.js';
import { builtInNames } from '../../dist/sim/scenario-file.js';
import { SCENARIO_RULE } from '../../dist/sim/scenario-rules.js';

const sortedOnce = (names) => [...new Set(names)].sort((a, b) => (a < b ? -1 : 1));

export async function listNames() {
  const sections = {
    Commands: commands(),
    'Environment variables and error codes': quotedInBuild(/'(WEIRGATE_[A-Z_]+)'/g),
    'Headers and paths on the wire': quotedInBuild(/'(weirgate-[a-z-]+|\/_weirgate\/[a-z-]+)'/g),
    'Diagnostics channels': quotedInBuild(/'(weirgate:[a-z-]+)'/g),
    'Admin routes': adminRoutes(),
    Metrics: await metrics(),
    'Built-in scenarios': sortedOnce(builtInNames()),
    'Keys of a scenario': sortedOnce(keysIn(SCENARIO_RULE.schema)),
  };
  return Object.entries(sections)
    .map(([title, lines]) => {
      if (lines.length === 0) throw new Error(`Found nothing to list under "${title}"`);
      return [`## ${title}`, '', '```text', ...lines, '```'].join('\n');
    })
    .join('\n\n');
}

function commands() {
  const help = program.createHelp();
  const linesOf = (term, { options }) => [term, ...options.map(({ flags }) => `  ${flags}`)];
  return [
    ...linesOf(program.name(), program),
    ...program.commands.flatMap((command) => linesOf(`${program.name()} ${help.subcommandTerm(command)}`, command)),
  ];
}

function quotedInBuild(pattern) {
  const files = readdirSync('dist', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.js'));
  const code = files.map((file) => readFileSync(join('dist', file), 'utf8')).join('\n');
  return sortedOnce([...code.matchAll(pattern)].map(([, name]) => name));
}

function adminRoutes() {
  return Object.keys(routesFor(() => []).own).flatMap((route) => {
    const body = CONTROLS[route.split(' ')[1]]?.schema ?? {};
    return [route, ...keysIn(body).map((key) => `  ${key}`)];
  });
}

/** Each key with the way to it, and with its values where they are a fixed choice. */
function keysIn({ properties = {}, required = [], items, anyOf = [] }, prefix = '') {
  const own = Object.entries(properties).flatMap(([key, schema]) => {
    const choices = schema.enum === undefined ? '' : `: ${schema.enum.join(' | ')}`;
    const line = `${prefix}${key}${choices}${required.includes(key) ? ' (required)' : ''}`;
    return [line, ...keysIn(schema, `${prefix}${key}.`)];
  });
  return [...own, ...[...anyOf, items ?? []].flat().flatMap((schema) => keysIn(schema, prefix))];
}

async function metrics() {
  const readings = await readingsWithEverySeries();
  return METRICS.map(({ name, type, seriesOf }) => {
    const series = seriesOf(readings);
    if (series.length === 0) throw new Error(`The parts in scripts/api/names.mjs give ${name} no series to list`);
    const labels = sortedOnce(series.flatMap((each) => Object.keys({ ...each.sharedLabels, ...each.labels })));
    return `${name}{${labels.join(', ')}} ${type}`;
  });
}

/** Only a series shows its labels. These parts neither listen nor connect. */
async function readingsWithEverySeries() {
  const nodes = { watch: async ({ update }) => update(['127.0.0.1:1']) };
  const cluster = createCluster({ nodes, heartbeat: false, switches: false });
  const dependencies = { database: { probe() {} } };
  const guard = createGuard(createServer(), { maxConcurrency: 1, dependencies, switches: false });
  guard.feature('extra').hold('off');
  await cluster.run(() => {});
  const watched = watch({
    cluster,
    guard,
    breaker: createBreaker(),
    throttle: createThrottle(),
  });
  const readings = watched().map(read);
  await cluster.close();
  // A route has no window until it has been overloaded.
  readings[0].seen.limits.push({ route: '*', window: 1 });
  readings[0].seen.nodes[0].window = 1;
  return readings;
}
