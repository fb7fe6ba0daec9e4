import type { Command } from 'commander';
import { SCHEDULE_PAGE_CHECKS } from '../../client/queue.ts';
import { JobNotFoundError } from '../../job/errors/classes.ts';
import { checkOptions, identifier } from '../../job/options/check.ts';
import { newSchedule, nextTick } from '../../job/options/cron.ts';
import { withClient } from '../connect.ts';
import { jobOptionsFrom, readJsonArgument } from '../input/job-options.ts';
import { formatTable } from '../output/table.ts';
import { print, printJson, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';
import { warnIfUnknown } from './enqueue.ts';

export async function schedules(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const page = { limit: 100, ...checkOptions(values, SCHEDULE_PAGE_CHECKS, label) };
  const all = await withClient(command, (client) => client.schedules(page));
  if (json) return printJson(all);
  if (all.length === 0) return say('No schedules');
  const rows = all.map(({ name, source, task, cron, timeZone, nextAt }) => [
    name,
    source,
    task,
    cron,
    timeZone,
    nextAt?.toISOString().replace(/\.\d+/, '') ?? 'never',
  ]);
  print(formatTable([['NAME', 'SOURCE', 'TASK', 'CRON', 'TIME ZONE', 'NEXT'], ...rows]));
  if (all.length === page.limit) say(`There may be more. Add --after ${JSON.stringify(all.at(-1)?.cursor)}`);
}

export async function add(command: Command): Promise<void> {
  const [name, task, text] = command.args as [string, string, string | undefined];
  const { values, label } = readFlags(command);
  const payload = JSON.parse(readJsonArgument(text));
  const schedule = newSchedule(name, { ...jobOptionsFrom(values), task, payload }, label);
  await withClient(command, async (client) => {
    await client.schedule(schedule);
    say(`Scheduled "${name}". Its next tick is at ${new Date(nextTick(schedule, Date.now())).toJSON() ?? 'no time'}`);
    // The schedule is already stored, so a failure of this check must not make the command look as if it had failed.
    await warnIfUnknown(client, task, false).catch(() => {});
  });
}

export async function remove(command: Command): Promise<void> {
  const name = identifier(command.args[0], 'The name');
  if (!(await withClient(command, (client) => client.unschedule(name))))
    throw new JobNotFoundError(`No schedule "${name}" was made at run time. A module's own goes with its cron option`);
  say(`Removed "${name}". The jobs that it has added stay`);
}
