import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { DiscoveryError } from '../../job/errors/classes.ts';
import { identifier } from '../../job/options/check.ts';
import { nextTick } from '../../job/options/cron.ts';
import { formatSize } from '../../job/options/size.ts';
import { formatDuration } from '../../job/options/time.ts';
import type { TaskReport } from '../../job/rules/policy.ts';
import { forgetTask, knownTasks } from '../../store/queries/workers/tasks.ts';
import { workerSettings } from '../../worker/options.ts';
import { withClient } from '../connect.ts';
import { formatTable } from '../output/table.ts';
import { print, printJson, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';
import { readSettings } from '../settings/settings.ts';

export async function tasks(command: Command): Promise<void> {
  const {
    values: { json, ...values },
    label,
  } = readFlags(command);
  const settings = workerSettings(await readSettings(command, { values, label }));
  const inspect = async () => (await import('../../catalog/inspect-folder.ts')).inspectFolder(settings);
  const [known, local] = await Promise.all([
    withClient(command, ({ database }) => knownTasks(database)),
    values.runners !== undefined || existsSync(settings.runners) ? inspect() : [],
  ]);
  const byName = new Map([...known, ...local].map((report) => [report.name, report]));
  const all = [...byName.keys()].sort().map((name) => describe(byName.get(name) as TaskReport));

  if (json) return printJson(all);
  if (all.length === 0) return say(`No tasks. Put a module in ${settings.runners}`);
  const rows = all.map(({ name, file, problem, maxAttempts, timeout, retryOnCrash, ...rest }) =>
    problem === null && maxAttempts !== undefined
      ? [name, maxAttempts, timeout ?? 'none', retryOnCrash ? 'retry' : 'stop', summarize(rest), file]
      : [name, '-', '-', '-', '-', file],
  );
  print(formatTable([['TASK', 'ATTEMPTS', 'TIMEOUT', 'ON CRASH', 'ALSO', 'FILE'], ...rows]));
  for (const { file, problem } of all) if (problem) say(`\n${file} does not load. ${problem}`);
}

function describe({ name, file, problem, policy }: TaskReport) {
  const {
    maxAttempts,
    timeout,
    retryOnCrash,
    maxMemory,
    maxCpu,
    fresh,
    perChild,
    concurrency,
    rateLimit,
    cron,
    onDead,
  } = policy ?? {};
  const nextAt = cron && nextTick(cron, Date.now());
  return {
    name,
    file,
    problem,
    maxAttempts,
    timeout: timeout && formatDuration(timeout),
    retryOnCrash,
    maxMemory: maxMemory && formatSize(maxMemory),
    maxCpu: maxCpu && formatDuration(maxCpu),
    fresh,
    perChild,
    onDead,
    concurrency,
    rateLimit: rateLimit && { ...rateLimit, per: formatDuration(rateLimit.per) },
    cron: cron && { schedule: cron.schedule, timeZone: cron.timeZone, next: new Date(nextAt as number).toJSON() },
  };
}

function summarize(task: Partial<ReturnType<typeof describe>>): string {
  const { maxMemory, maxCpu, fresh, perChild = 1, concurrency, rateLimit, cron, onDead } = task;
  const scope = ({ perKey }: { perKey: boolean }) => (perKey ? ' per key' : '');
  const parts = [
    maxMemory,
    maxCpu && `${maxCpu} of processor`,
    fresh && 'fresh',
    perChild > 1 && `${perChild} to a child`,
    concurrency && `${concurrency.limit} at once${scope(concurrency)}`,
    rateLimit && `${rateLimit.limit} in ${rateLimit.per}${scope(rateLimit)}`,
    cron && `${cron.schedule} ${cron.timeZone}`,
    onDead && `${onDead} when dead`,
  ];
  return parts.filter(Boolean).join(', ') || '-';
}

export async function forget(command: Command): Promise<void> {
  const name = identifier(command.args[0], 'The name');
  const forgotten = await withClient(command, ({ database }) => forgetTask(database, name));
  if (!forgotten) throw new DiscoveryError(`No worker has had a task "${name}"`);
  say(`Forgot "${name}". Its jobs fail after the unknown-task grace, unless a worker has it`);
}
