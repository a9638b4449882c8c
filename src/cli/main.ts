#!/usr/bin/env node
import { CommanderError } from 'commander';
import { printable } from '../text/printable.js';
import { program } from './program.js';
import { UsageError } from '../terminal/usage-error.js';

const FAILED = 1;
const USAGE_ERROR = 2;

// A reader that has gone, as with `| head`, is no reason for a stack trace. Commands look at their own writes' errors.
for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});

program.parseAsync().catch((error: unknown) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : USAGE_ERROR;
  } else {
    const message = error instanceof Error ? error.message : String(error);
    // It may quote the user's own text.
    console.error(`error: ${error instanceof UsageError ? printable(message) : message}`);
    process.exitCode = error instanceof UsageError ? USAGE_ERROR : FAILED;
  }
});
