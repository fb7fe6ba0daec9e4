import type { Command } from 'commander';
import { withClient } from '../connect.ts';
import { plural, printJson, say } from '../terminal.ts';

export function migrate(command: Command): Promise<void> {
  return withClient(command, async ({ database }) => {
    const applied = await database.ready();
    if (command.getOptionValue('json')) return printJson({ applied });
    const where = `The schema "${database.schema}" in ${database.description}`;
    say(applied.length > 0 ? `${where} took ${plural(applied.length, 'migration')}` : `${where} is up to date`);
  });
}
