import type { Command } from 'commander';
import { checkOptions } from '../../job/options/check.ts';
import { CONNECTION_CHECKS, type ConnectionOptions } from '../../store/target/target.ts';
import { loadConfig } from './config.ts';
import { readFlags } from './flags.ts';

/** The database that the flags choose, or else their variables, or else the config file. */
export async function readConnection(command: Command): Promise<ConnectionOptions> {
  let program = command;
  while (program.parent) program = program.parent;
  const {
    values: { envFile: _loaded, ...values },
    label,
  } = readFlags(program);
  // A flag that chooses the database beats a variable that chooses another.
  if (program.getOptionValue('embedded') && !program.getOptionValue('databaseUrl')) delete values.databaseUrl;
  if (program.getOptionValue('databaseUrl') && !program.getOptionValue('embedded')) delete values.embedded;
  const given = checkOptions(values, CONNECTION_CHECKS, label);
  const { databaseUrl, embedded, pool, schema, migrate } = (await loadConfig()).worker;
  const isChosen = given.databaseUrl !== undefined || given.embedded === true;
  // `runner migrate` ignores a variable or config file that turns migration off, since that setup is the reason to run
  // it.
  if (command.name() === 'migrate') given.migrate = program.getOptionValue('migrate') ?? true;
  return { schema, migrate, ...(isChosen ? {} : { databaseUrl, embedded, pool }), ...given };
}
