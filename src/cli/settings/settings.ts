import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Command } from 'commander';
import { checkOptions } from '../../job/options/check.ts';
import { CONNECTION_CHECKS, projectRoot } from '../../store/target/target.ts';
import { WORKER_CHECKS, type WorkerOptions } from '../../worker/options.ts';
import { loadConfig } from './config.ts';
import { readConnection } from './connection-options.ts';
import type { Given } from './flags.ts';

/** Flags beat `RUNNER_*` variables, which beat the config file. `own` are the command's flags that are worker options. */
export async function readSettings(command: Command, own?: Given): Promise<WorkerOptions> {
  const connection = await readConnection(command);
  if (own) checkOptions(own.values, WORKER_CHECKS, own.label);
  const config = Object.entries((await loadConfig()).worker);
  return {
    runners: existsSync('runners') ? 'runners' : join(projectRoot(), 'runners'),
    ...Object.fromEntries(config.filter(([key, value]) => value !== undefined && !(key in CONNECTION_CHECKS))),
    ...connection,
    ...own?.values,
  };
}
