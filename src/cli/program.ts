/** The commands and their flags. Each command's code is loaded only when it runs. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, Option } from 'commander';
import { POLICY_NAMES } from '../sim/policies.js';
import { printable } from '../text/printable.js';
import type { ProxyFlags } from './proxy/flags.js';
import type { SimFlags } from './sim/flags.js';
import type { StatusFlags } from './status/command.js';
import type { SwitchFlags } from './switch/command.js';

/** What follows a misspelt `--store=` or `--to=` may hold a password. */
const VALUE_OF_UNKNOWN = /(?<=unknown option '[^=']*)=.*(?=')/s;

const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')) as { version: string };

// Commands inherit these settings, so they are added afterwards.
export const program = new Command('weirgate')
  .description('Keeps a cluster of services serving through overload, outages and deploys.')
  .version(version)
  .showHelpAfterError('Run "weirgate --help" for usage.')
  .configureOutput({
    outputError: (text, write) => write(text.replace(VALUE_OF_UNKNOWN, '').split('\n').map(printable).join('\n')),
  })
  .exitOverride();

program
  .command('demo')
  .description('run an outage and a deploy, without weirgate and with it')
  .option('--dashboard [address]', 'keep a fleet running, with a page to break it from (default: 127.0.0.1:9901)')
  .showHelpAfterError('Run "weirgate demo --help" for usage.')
  .action(async ({ dashboard }: { dashboard?: string | true }) =>
    dashboard === undefined
      ? (await import('../demo/command.js')).runDemo()
      : (await import('../demo/dashboard-command.js')).runDashboardDemo(dashboard === true ? undefined : dashboard),
  );

program
  .command('proxy')
  .description('protect a service in any language, beside its callers or in front of it')
  .usage('[options] [-- application...]')
  .argument('[application...]', 'a command to start, and to stop after the drain')
  .option('--listen <address>', 'a port, or host:port (default: 127.0.0.1:8080)')
  .option(
    '--to <url>',
    'a node, given once for each, or a source such as k8s://shop/orders:http',
    (url: string, before: string[] | undefined) => [...(before ?? []), url],
  )
  .option('--timeout <duration>', "the time until an answer's headers, such as 500ms (default: 10s)")
  .option(
    '--max-wait <duration>',
    'refuse a request that has waited this long for room (default: while it can be in time)',
  )
  .option('--heartbeat-path <path>', 'a path that each node must answer with 2xx')
  .option(
    '--trusted-proxies <list>',
    'whose X-Forwarded- headers to believe: addresses, ranges, or none (default: loopback,private)',
    (list: string, before: string[] | undefined) => [...(before ?? []), list],
  )
  .option('--admin <address>', 'where to serve the dashboard, status, metrics and controls')
  .option('--access-log <file>', 'write a line of JSON for each request, or - for the standard output')
  .addOption(
    new Option('--config <file>', 'a YAML or JSON file, reloaded when it changes').conflicts([
      'listen',
      'to',
      'timeout',
      'maxWait',
      'heartbeatPath',
      'trustedProxies',
    ]),
  )
  .showHelpAfterError('Run "weirgate proxy --help" for usage.')
  .action(async (application: string[], flags: ProxyFlags) =>
    (await import('./proxy/command.js')).startProxy(application, flags),
  );

program
  .command('check')
  .description("validate a proxy's config without starting it")
  .argument('<file>', 'a YAML or JSON file')
  .showHelpAfterError('Run "weirgate check --help" for usage.')
  .action(async (file: string) => (await import('./proxy/command.js')).checkConfig(file));

program
  .command('status')
  .description('show the health, nodes, features and last changes of a process, or sum up a fleet')
  .argument(
    '[address...]',
    'admin endpoints, each a port, host:port or URL, or one source such as k8s://shop/orders:admin (default: 127.0.0.1:9901)',
  )
  .option('--watch', 'show it anew every second')
  .option('--json', 'print JSON in place of the tables')
  .option('--timeout <duration>', 'how long to wait for an answer (default: 5s)')
  .option('--port <n>', 'the admin port of each process that a source lists (default: the listed port)')
  .addOption(
    new Option('--dashboard [address]', 'serve a page of the fleet (default: 127.0.0.1:9900)').conflicts([
      'watch',
      'json',
    ]),
  )
  .addHelpText('after', '\nIf the endpoint has a token, set WEIRGATE_ADMIN_TOKEN.')
  .showHelpAfterError('Run "weirgate status --help" for usage.')
  .action(async (addresses: string[], flags: StatusFlags) =>
    (await import('./status/command.js')).runStatus(addresses, flags),
  );

program
  .command('switch')
  .description('hold a feature off or on across the fleet, or list the switches')
  .argument('[name]', 'a feature, or observe-only. With none, the switches are listed')
  .argument('[state]', 'off, on, or auto to remove the switch')
  .option('--for <duration>', 'return to auto after this long, such as 2h')
  .option('--service <name>', 'only for the guards and clusters of this name (default: all)')
  .option('--store <url>', 'etcd://host:port/prefix/ or k8s://namespace/configmap (default: $WEIRGATE_SWITCHES)')
  .option('--json', 'print the list as JSON')
  .showHelpAfterError('Run "weirgate switch --help" for usage.')
  .action(async (name: string | undefined, state: string | undefined, flags: SwitchFlags) =>
    (await import('./switch/command.js')).runSwitch(name, state, flags),
  );

program
  .command('sim')
  .description('simulate a fleet under load and faults, and compare policies')
  .argument('[scenario]', 'a built-in name, or a YAML or JSON file')
  .option('--seed <n>', 'the same seed gives the same result (default: 1)')
  .option(
    '--policy <a,b>',
    `some of ${POLICY_NAMES.join(', ')} (default: all that apply)`,
    (names: string, before: string | undefined) => (before === undefined ? names : `${before},${names}`),
  )
  .option('--json', 'print JSON in place of the table')
  .option('--report <file>', 'also write an HTML page with plots')
  .addOption(new Option('--list', 'list the built-in scenarios').conflicts(['seed', 'policy', 'report']))
  .addOption(
    new Option('--replay <file>', 'replay an access log or a CSV, without weirgate and with it')
      .argParser((file, earlier: string[] | undefined) => [...(earlier ?? []), file])
      .conflicts(['list', 'policy']),
  )
  .option('--service <name>', 'for a replay: which cluster, where a log has several')
  .option('--nodes <n>', 'for a replay: how many nodes there are')
  .option('--workers <n>', 'for a replay: how many requests a node works on at once')
  .option('--timeout <duration>', 'for a replay: how long a caller waits')
  .option('--service-time <duration>', "for a replay: a request's mean work, in place of the log's durations")
  .addOption(
    new Option('--duration-unit <unit>', 'for a replay: that of durations which have none').choices(['s', 'ms', 'us']),
  )
  .showHelpAfterError('Run "weirgate sim --help" for usage.')
  .action(async (scenario: string | undefined, flags: SimFlags) =>
    (await import('./sim/command.js')).runSim(scenario, flags),
  );
