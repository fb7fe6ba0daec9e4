import type { Command } from 'commander';
import { checkOptions } from '../../job/check.ts';
import { FILTER_CHECKS } from '../../store/filter.ts';
import { withClient } from '../connect.ts';
import { readFlags } from '../flags.ts';
import { formatTable } from '../table.ts';
import { print, printJson } from '../terminal.ts';

export async function stats(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const filter = checkOptions(values, FILTER_CHECKS, label);
  const counts = await withClient(command, (client) => client.stats(filter));
  if (json) printJson(counts);
  else print(formatTable(Object.entries(counts)));
}
