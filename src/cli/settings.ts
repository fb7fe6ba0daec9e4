import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { checkOptions } from '../job/check.ts';
import { projectRoot } from '../store/target.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../worker/options.ts';
import { loadConfig } from './config.ts';
import { type Given, readFlags } from './flags.ts';

/** Flags beat `RUNNER_*` variables, which beat the config file. `own` are the command's flags that are worker options. */
export async function readSettings(command: Command, own?: Given): Promise<WorkerOptions> {
  let program = command;
  while (program.parent) program = program.parent;
  const database = readFlags(program);
  // A flag that chooses the database beats a variable that chooses another.
  if (program.getOptionValue('embedded') && !program.getOptionValue('databaseUrl')) delete database.values.databaseUrl;
  if (program.getOptionValue('databaseUrl') && !program.getOptionValue('embedded')) delete database.values.embedded;
  for (const given of own ? [database, own] : [database]) checkOptions(given.values, WORKER_CHECKS, given.label);

  const { databaseUrl, embedded, pool, ...config } = (await loadConfig()).worker;
  const chosen = database.values.databaseUrl !== undefined || database.values.embedded === true;
  return {
    runners: existsSync('runners') ? 'runners' : join(projectRoot(), 'runners'),
    ...(chosen ? {} : { databaseUrl, embedded, pool }),
    ...Object.fromEntries(Object.entries(config).filter(([, value]) => value !== undefined)),
    ...database.values,
    ...own?.values,
  };
}
