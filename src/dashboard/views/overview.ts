import { STATUSES } from '../../job/api/job.ts';
import { nextTick } from '../../job/options/cron.ts';
import type { Database } from '../../store/connection/database.ts';
import { queryJson } from '../../store/connection/session.ts';
import { pausedQueues } from '../../store/queries/jobs/queues.ts';
import { readActivity, readCoverage, readWorkers } from '../../store/reports/activity.ts';
import { type BacklogCount, countBacklog } from '../../store/reports/backlog.ts';
import { type Count, FINISHED_BY_QUEUE, oldestDueAge, summarizeQueues } from '../../store/reports/job-counts.ts';
import { readSchedules } from '../../store/reports/schedules.ts';
import { orElse } from '../../util/or-else.ts';

const PERIODS = 60;
/** For each time range of the charts, the length of one period in milliseconds. */
export const RANGES = { '5m': 5000, '15m': 15_000, '1h': 60_000 };
const MOST_QUEUES = 100;

export async function overview(database: Database, range: keyof typeof RANGES, now: number) {
  // One after another, so that a request which waits for a lock holds only one connection.
  const backlog = await countBacklog(database);
  const counts = [...backlog, ...(await queryJson<Count>(database, FINISHED_BY_QUEUE))];
  const activity = await readActivity(database, PERIODS, RANGES[range]);
  const workers = await readWorkers(database);
  const coverage = await readCoverage(database);
  const schedules = await readSchedules(database);
  const paused = await pausedQueues(database);

  const queues = summarizeQueues(counts, paused, ['default', ...counts.map(({ queue }) => queue)]);
  const busiest = new Set(
    queues.toSorted((a, b) => Number(b.paused) - Number(a.paused) || b.due - a.due).slice(0, MOST_QUEUES),
  );
  const estimates = backlog.filter(({ isEstimate }) => isEstimate);
  return {
    database: database.description,
    period: RANGES[range],
    activity,
    statuses: Object.fromEntries(STATUSES.map((name) => [name, sumOf(counts.filter(({ status }) => status === name))])),
    /** The statuses whose counts are estimates. */
    estimated: [...new Set(estimates.map(({ status }) => status))],
    queues: queues
      .filter((queue) => busiest.has(queue))
      .map((queue) => ({
        ...queue,
        age: oldestDueAge(backlog, queue.name),
        isEstimate: estimates.some((count) => count.queue === queue.name),
      })),
    otherQueues: queues.length - busiest.size,
    unserved: findUnserved(backlog, coverage),
    workers,
    schedules: schedules.map(({ task, isServed, ...cron }) => ({
      task,
      cron: cron.schedule,
      timeZone: cron.timeZone,
      isServed,
      nextAt: isServed ? orElse(() => new Date(nextTick(cron, now)).toJSON(), null) : null,
    })),
  };
}

function sumOf(counts: Count[]): number {
  return counts.reduce((sum, { count }) => sum + count, 0);
}

/** The jobs that are due and that no live worker will take: by queue if none serves it, and otherwise by task. */
function findUnserved(backlog: BacklogCount[], coverage: Awaited<ReturnType<typeof readCoverage>>) {
  const found = new Map<string, { queue: string; task?: string; count: number }>();
  for (const { task, queue, count } of backlog.filter(({ due }) => due)) {
    const serving = coverage.filter(({ queues }) => queues?.includes(queue) ?? true);
    if (serving.some(({ tasks }) => tasks.includes(task))) continue;
    const which = serving.length === 0 ? { queue } : { queue, task };
    const key = JSON.stringify(which);
    found.set(key, { ...which, count: (found.get(key)?.count ?? 0) + count });
  }
  return [...found.values()].sort((a, b) => b.count - a.count).slice(0, MOST_QUEUES);
}
