// The data that the API returns for the overview page and for one job's page.
import type { Client } from '../client/client.ts';
import { STATUSES } from '../job/api/job.ts';
import { nextTick } from '../job/options/cron.ts';
import type { Database } from '../store/connection/database.ts';
import { pausedQueues } from '../store/queries/jobs/queues.ts';
import { readActivity, readWorkers } from '../store/reports/activity.ts';
import { browseSteps, readSchedules } from '../store/reports/browse.ts';
import { type CountCache, oldestDueAge, summarizeQueues } from '../store/reports/job-counts.ts';
import { now } from '../util/clock.ts';
import { orElse } from '../util/or-else.ts';

const PERIODS = 60;
/** For each time range of the charts, the length of one period in milliseconds. */
export const RANGES = { '5m': 5000, '15m': 15_000, '1h': 60_000 };
/** In characters. */
const MAX_VALUE_LENGTH = 100_000;
const MAX_ERRORS_SHOWN = 100;

export async function overview(database: Database, countCache: CountCache, range: keyof typeof RANGES) {
  // Not awaited, because counting may take seconds. The response has the previous counts.
  void countCache.refresh();
  const [activity, workers, schedules, paused] = await Promise.all([
    readActivity(database, PERIODS, RANGES[range]),
    readWorkers(database),
    readSchedules(database),
    pausedQueues(database),
  ]);
  const { last } = countCache;
  const counts = last?.counts ?? [];
  const total = (status: string) => counts.reduce((sum, count) => sum + (count.status === status ? count.count : 0), 0);
  return {
    database: database.description,
    period: RANGES[range],
    activity,
    /** Null until the first count is done. */
    countedAgo: last ? now() - last.at : null,
    countProblem: countCache.problem ?? null,
    statuses: Object.fromEntries(STATUSES.map((status) => [status, total(status)])),
    queues: summarizeQueues(counts, paused, ['default', ...counts.map(({ queue }) => queue)]).map((queue) => ({
      ...queue,
      age: oldestDueAge(counts, queue.name),
    })),
    workers,
    schedules: schedules.map(({ task, isServed, ...cron }) => ({
      task,
      schedule: cron.schedule,
      timeZone: cron.timeZone,
      next: isServed ? orElse(() => new Date(nextTick(cron, Date.now())).toJSON(), null) : null,
    })),
  };
}

export async function jobView(client: Client, id: string) {
  const [job, outputs, steps] = await Promise.all([
    client.require(id),
    client.output(id),
    browseSteps(client.database, id, 0),
  ]);
  const { payload, result, errors, error: _error, ...rest } = job;
  const isFailure = (entry: { round: number; attempt: number }) =>
    errors.some(({ round, attempt }) => round === entry.round && attempt === entry.attempt);
  return {
    ...rest,
    payload: pretty(payload),
    result: job.status === 'completed' ? pretty(result) : null,
    errors: errors.slice(-MAX_ERRORS_SHOWN),
    omitted: Math.max(errors.length - MAX_ERRORS_SHOWN, 0),
    /** The output of the attempts that did not fail. A failed attempt's is in `errors`. */
    output: outputs
      .filter((entry) => !isFailure(entry))
      .map(({ output }) => output)
      .join('')
      .slice(-MAX_VALUE_LENGTH),
    isWorkflow: steps.items.length > 0,
  };
}

function pretty(value: unknown): string {
  const compact = JSON.stringify(value);
  if (compact.length <= MAX_VALUE_LENGTH) return JSON.stringify(value, undefined, 2);
  return `${compact.slice(0, MAX_VALUE_LENGTH)}\n… cut. "runner jobs show --json" has it all`;
}
