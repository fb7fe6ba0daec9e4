import type { Command } from 'commander';
import { identifier } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { print, printJson, say } from '../output/terminal.ts';

export async function queues(command: Command): Promise<void> {
  const all = await withClient(command, (client) => client.queues());
  if (command.getOptionValue('json')) return printJson(all);
  if (all.length === 0) return say('No queue is paused or has unfinished jobs');
  const rows = all.map(({ name, paused, due, scheduled, running }) => [
    name,
    paused ? 'paused' : 'active',
    due,
    scheduled,
    running,
  ]);
  print(formatTable([['QUEUE', 'STATE', 'DUE', 'SCHEDULED', 'RUNNING'], ...rows]));
}

export async function pause(command: Command): Promise<void> {
  const name = identifier(command.args[0], 'The name');
  const all = await withClient(command, (client) => client.setPaused(name, true).then(() => client.queues()));
  const isEmpty = all.some((queue) => queue.name === name && queue.due + queue.scheduled + queue.running === 0);
  say(`Paused "${name}"${isEmpty ? ', which has no unfinished jobs' : '. Its running jobs go on, and no more start'}`);
}

export async function resume(command: Command): Promise<void> {
  const name = identifier(command.args[0], 'The name');
  const wasPaused = await withClient(command, (client) => client.setPaused(name, false));
  say(wasPaused ? `Resumed "${name}"` : `"${name}" was not paused`);
}
