import type { Command } from 'commander';
import { jobId } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { attemptName } from '../output/attempts.ts';
import { print, printJson, say } from '../output/terminal.ts';

export async function logs(command: Command): Promise<void> {
  const id = jobId(command.args[0], 'The id');
  const outputs = await withClient(command, (client) => client.output(id));
  if (command.getOptionValue('json')) return printJson(outputs);
  if (outputs.length === 0) return say(`Job ${id} has no output. An attempt's is stored when it ends`);
  for (const entry of outputs) {
    if (outputs.length > 1) print(`--- ${attemptName(entry)} ---`);
    print(entry.output.replaceAll('\r\n', '\n').replace(/\n$/, ''));
  }
}
