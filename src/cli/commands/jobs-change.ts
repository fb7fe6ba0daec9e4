import type { Command } from 'commander';
import { BATCH, CANCELLING, type Change, changeAll, PURGING, retrying } from '../../client/bulk.ts';
import type { Client } from '../../client/client.ts';
import { RETRY_CHECKS } from '../../client/queue.ts';
import { JobNotFoundError, JobStateError, UsageError } from '../../job/errors/classes.ts';
import { checkOptions, jobId } from '../../job/options/check.ts';
import { FILTER_CHECKS, type JobFilter } from '../../store/reports/filter.ts';
import { withClient } from '../connect.ts';
import { describeProgress } from '../output/progress-bar.ts';
import { plural, printJson, progress, say } from '../output/terminal.ts';
import { type Given, readFlags } from '../settings/flags.ts';

export function retry(command: Command): Promise<void> {
  const {
    values: { at, force, ...values },
    label,
  } = readFlags(command);
  const options = checkOptions({ at, force }, RETRY_CHECKS, label);
  return changeJobs(command, { values, label }, retrying(options.at ?? {}, options.force ?? false), 'Retried');
}

export function cancel(command: Command): Promise<void> {
  return changeJobs(command, readFlags(command), CANCELLING, 'Cancelled');
}

export function purge(command: Command): Promise<void> {
  return changeJobs(command, readFlags(command), PURGING, 'Purged');
}

async function changeJobs(
  command: Command,
  { values: { json, ...values }, label }: Given,
  change: Change,
  verb: string,
): Promise<void> {
  const ids = [...new Set(command.args.map((id) => jobId(id, 'An id')))];
  const filter = checkOptions(values, FILTER_CHECKS, label);
  if (ids.length > 0 ? Object.keys(filter).length > 0 : !filter.status) {
    throw new UsageError('Give either job ids, or --status with any other filters');
  }
  const summary = (count: number) => `${verb} ${plural(count, 'job')}`;
  const showProgress = progress();
  const changed = await withClient(command, (client) =>
    ids.length > 0
      ? changeEach(client, change, ids)
      : changeMatching(client, change, filter, (done, total) =>
          showProgress(describeProgress({ done, total, message: verb.toLowerCase() })),
        ),
  ).finally(() => showProgress(''));
  if (json) printJson({ [verb.toLowerCase()]: changed });
  else say(summary(changed));
}

/** Counts the matching jobs for the progress bar only once a full batch has been changed. */
function changeMatching(
  client: Client,
  change: Change,
  filter: JobFilter,
  show: (done: number, total: number) => void,
): Promise<number> {
  let total: number | undefined;
  return changeAll(client.database, change, filter, async (done) => {
    if (done < BATCH) return;
    total ??= Object.values(await client.stats(filter)).reduce((sum, count) => sum + count, done);
    show(done, Math.max(total, done));
  });
}

/** An id that is refused does not stop the others. */
async function changeEach(client: Client, change: Change, ids: string[]): Promise<number> {
  let changed = 0;
  for (const id of ids) {
    try {
      await client.changeOne(change, id);
      changed++;
    } catch (error) {
      if (!(error instanceof JobNotFoundError || error instanceof JobStateError)) throw error;
      say(`error: ${error.message}`);
      process.exitCode = 1;
    }
  }
  return changed;
}
