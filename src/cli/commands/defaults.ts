import type { Command } from 'commander';
import { DEFAULTS_CHECKS } from '../../client/queue.ts';
import { checkOptions } from '../../job/options/check.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { print, printJson } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';

export async function defaults(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const changes = checkOptions(values, DEFAULTS_CHECKS, label);
  const { ttl, errorTtl } = await withClient(command, (client) => client.defaults(changes));
  if (json) printJson({ ttl, errorTtl });
  else
    print(
      formatTable([
        ['ttl', ttl ?? 'none'],
        ['error-ttl', errorTtl ?? 'none'],
      ]),
    );
}
