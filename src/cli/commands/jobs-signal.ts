import type { Command } from 'commander';
import { identifier, jobId } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { readJsonArgument } from '../input/job-options.ts';
import { say } from '../output/terminal.ts';

export async function signal(command: Command): Promise<void> {
  const [id, name, text = 'null'] = command.args;
  const given = { id: jobId(id, 'The id'), name: identifier(name, 'The name'), value: readJsonArgument(text) };
  await withClient(command, (client) => client.signal(given));
  say(`Sent "${name}" to job ${id}`);
}
