import type { Command } from 'commander';
import { FUNCTIONS } from '../../store/schema/migrate.ts';
import { withClient } from '../connect.ts';
import { plural, printJson, say } from '../output/terminal.ts';

export function migrate(command: Command): Promise<void> {
  return withClient(command, async ({ database }) => {
    const changes = await database.migrate({ force: command.getOptionValue('force') === true }, say);
    const applied = changes.filter((name) => name !== FUNCTIONS);
    const functions = changes.includes(FUNCTIONS);
    if (command.getOptionValue('json')) return printJson({ applied, functions });
    const taken = [applied.length > 0 && plural(applied.length, 'migration'), functions && "this release's functions"];
    const where = `The schema "${database.schema}" in ${database.description}`;
    say(changes.length > 0 ? `${where} took ${taken.filter(Boolean).join(' and ')}` : `${where} is up to date`);
  });
}
