#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command, CommanderError } from 'commander';

const FAILED = 1;
const USAGE_ERROR = 2;

const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')) as { version: string };

// Commands inherit these settings, so they are added afterwards.
const program = new Command('weirgate')
  .description('Keeps a cluster of services serving through overload, outages and deploys.')
  .version(version)
  .showHelpAfterError('Run "weirgate --help" for usage.')
  .exitOverride();

program
  .command('demo')
  .description('run an outage and a deploy, without weirgate and with it')
  .action(async () => (await import('./demo/command.js')).runDemo());

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else {
    console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
    process.exitCode = FAILED;
  }
});
