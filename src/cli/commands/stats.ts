import type { Command } from 'commander';
import { checkOptions } from '../../job/options/check.ts';
import { FILTER_CHECKS } from '../../store/reports/filter.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { print, printJson } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';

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
