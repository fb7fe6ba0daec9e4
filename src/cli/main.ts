#!/usr/bin/env node
import { CommanderError } from 'commander';
import { RunnerError, UsageError } from '../job/errors/classes.ts';
import { redactText } from '../job/errors/redact.ts';
import { say } from './output/terminal.ts';
import { createProgram } from './program.ts';

// A reader that has seen enough, such as `head`, is no error.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

try {
  await createProgram().parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : 2;
  } else {
    // Errors from the system, such as a missing file, are the user's to mend too. Anything else is our bug.
    const expected = error instanceof RunnerError || (error instanceof Error && 'syscall' in error);
    say(redactText(`error: ${expected ? error.message : ((error as Error).stack ?? error)}`));
    process.exitCode = error instanceof UsageError ? 2 : 1;
  }
}
