import type { Command } from 'commander';
import { RETRY_CHECKS } from '../../client/queue.ts';
import { checkOptions, jobId } from '../../job/check.ts';
import { JobNotFoundError, JobStateError, UsageError } from '../../job/errors.ts';
import { FILTER_CHECKS } from '../../store/filter.ts';
import { withClient } from '../connect.ts';
import { readFlags } from '../flags.ts';
import { plural, printJson, say } from '../terminal.ts';

export async function retry(command: Command): Promise<void> {
  const ids = [...new Set(command.args.map((id) => jobId(id, 'An id')))];
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const { at = {}, force = false, ...filter } = checkOptions(values, { ...FILTER_CHECKS, ...RETRY_CHECKS }, label);
  if (ids.length > 0 ? Object.keys(filter).length > 0 : !filter.status) {
    throw new UsageError('Give either job ids, or --status with any other filters');
  }
  const retried = await withClient(command, async (client) => {
    if (ids.length === 0) return client.retryAll(filter, at, force);
    let count = 0;
    for (const id of ids) {
      try {
        await client.retry(id, at, force);
        count++;
      } catch (error) {
        if (!(error instanceof JobNotFoundError || error instanceof JobStateError)) throw error;
        say(`error: ${error.message}`);
        process.exitCode = 1;
      }
    }
    return count;
  });
  if (json) printJson({ retried });
  else say(`Retried ${plural(retried, 'job')}`);
}
