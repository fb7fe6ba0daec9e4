#!/usr/bin/env node
import { CommanderError } from 'commander';
import { RunnerError, UsageError } from '../job/errors/classes.ts';
import { redactText } from '../job/errors/redact.ts';
import { say } from './output/terminal.ts';
import { createProgram } from './program.ts';

// It is not an error for a reader such as `head` to close the pipe early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    // A system error, such as a missing file, is the user's to fix too. Anything else is a bug, so its stack is
    // printed.
    const expected = error instanceof RunnerError || (error instanceof Error && 'syscall' in error);
    say(redactText(`error: ${expected ? error.message : ((error as Error).stack ?? error)}`));
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
