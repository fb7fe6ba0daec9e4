import type { Session } from '../../store/connection/session.ts';
import { figuresOf, readTaskActivity, type TASK_RANGES } from '../../store/reports/task-activity.ts';

/** A task is called slower once it takes this many times as long, and this many milliseconds longer. */
const SLOWER = { times: 2, by: 20 };
/** It stays so until it is back under this many times as long. A p95 varies from one period to the next. */
const RECOVERED = 1.5;
const FEWEST_PERIODS_BEFORE = 3;

/** Every task with the trend of its run time, or `only` one with all its figures for each period. */
export async function tasksView(session: Session, range: keyof typeof TASK_RANGES, now: number, only?: string) {
  const { from, period, tasks } = await readTaskActivity(session, range, now, only);
  return {
    from,
    period,
    tasks: tasks.map(({ task, all, periods }) => {
      const figures = periods.map(figuresOf);
      const trend = figures.map(({ run }) => run?.p95 ?? null);
      const slowdown = findSlowdown(trend);
      const slowerSince = slowdown === undefined ? null : new Date(from + slowdown * period).toJSON();
      return { task, ...all, trend, slowerSince, periods: only ? figures : [] };
    }),
  };
}

/** The first period that is slower than the median of those before it, with no recovery since. Null ones had no jobs. */
export function findSlowdown(trend: (number | null)[]): number | undefined {
  const known = (times: (number | null)[]) => times.filter((time) => time !== null);
  const index = trend.findIndex((time, i) => {
    const before = known(trend.slice(0, i)).sort((a, b) => a - b);
    if (time === null || before.length < FEWEST_PERIODS_BEFORE) return false;
    const usual = before[Math.floor(before.length / 2)] as number;
    const isSlower = time > Math.max(usual * SLOWER.times, usual + SLOWER.by);
    return isSlower && Math.min(...known(trend.slice(i))) > usual * RECOVERED;
  });
  return index < 0 ? undefined : index;
}
