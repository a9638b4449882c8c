#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Command } from 'commander';

const { version } = JSON.parse(readFileSync(join(__dirname, '../../package.json'), 'utf8')) as { version: string };

const program = new Command('weirgate')
  .description('Keeps a cluster of services serving through overload, outages and deploys.')
  .version(version);

void program.parseAsync();
