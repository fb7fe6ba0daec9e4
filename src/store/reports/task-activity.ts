// Figures for each task over time. Workers gather them in memory and add them here in batches.
import { queryJson, type Session } from '../connection/session.ts';
import { addTo, type Histogram, percentile } from './histogram.ts';

/** The periods that are stored for each range. `prune_jobs` knows their lengths too. */
export const TASK_RANGES = { '1h': { minutes: 1, count: 60 }, '24h': { minutes: 30, count: 48 } };

/** Of some attempts of one task. Times are in milliseconds. */
export interface Tally {
  completed: number;
  /** Attempts, whether or not another follows. */
  failed: number;
  runs: Histogram;
  longestRun: number;
  /** From being due to being claimed. */
  waits: Histogram;
  longestWait: number;
  /** The sum over the `cpuCount` attempts whose processor time is known. */
  cpuTime: number;
  cpuCount: number;
  peakMemory: number | null;
}

export function emptyTally(): Tally {
  return {
    completed: 0,
    failed: 0,
    runs: {},
    longestRun: 0,
    waits: {},
    longestWait: 0,
    cpuTime: 0,
    cpuCount: 0,
    peakMemory: null,
  };
}

export async function reportTaskActivity(session: Session, tallies: Map<string, Tally>): Promise<void> {
  // The rows are locked in one order, so that two workers cannot deadlock.
  await session.query(
    `insert into runner.task_activity as old
     select minutes, date_bin(minutes * interval '1 minute', runner.now(), 'epoch'), given.*
     from unnest($2::integer[]) as minutes, jsonb_to_recordset($1) as given (
       task text, completed bigint, failed bigint, runs jsonb, "longestRun" float8, waits jsonb, "longestWait" float8,
       "cpuTime" float8, "cpuCount" bigint, "peakMemory" float8
     )
     order by minutes, task
     on conflict (minutes, at, task) do update set
       completed = old.completed + excluded.completed, failed = old.failed + excluded.failed,
       runs = runner.add_histograms(old.runs, excluded.runs), longest_run = greatest(old.longest_run, excluded.longest_run),
       waits = runner.add_histograms(old.waits, excluded.waits), longest_wait = greatest(old.longest_wait, excluded.longest_wait),
       cpu_time = old.cpu_time + excluded.cpu_time, cpu_count = old.cpu_count + excluded.cpu_count,
       peak_memory = greatest(old.peak_memory, excluded.peak_memory)`,
    [
      JSON.stringify([...tallies].map(([task, tally]) => ({ task, ...tally }))),
      Object.values(TASK_RANGES).map(({ minutes }) => minutes),
    ],
  );
}

/** Each task that has ended an attempt in the range: its figures in all, and for each period up to the current one. */
export async function readTaskActivity(session: Session, range: keyof typeof TASK_RANGES, now: number, only?: string) {
  const { minutes, count } = TASK_RANGES[range];
  const period = minutes * 60_000;
  const from = (Math.floor(now / period) - count + 1) * period;
  const rows = await queryJson<Tally & { task: string; at: string }>(
    session,
    `select json_build_object(
       'task', task, 'at', at, 'completed', completed, 'failed', failed, 'runs', runs, 'longestRun', longest_run,
       'waits', waits, 'longestWait', longest_wait, 'cpuTime', cpu_time, 'cpuCount', cpu_count, 'peakMemory', peak_memory
     )
     from runner.task_activity where minutes = $1 and at between $2 and $3 and task = coalesce($4, task)`,
    [minutes, new Date(from), new Date(now), only],
  );
  const byTask = new Map<string, Tally[]>();
  for (const row of rows) {
    const periods = byTask.get(row.task) ?? Array.from({ length: count }, emptyTally);
    periods[(Date.parse(row.at) - from) / period] = row;
    byTask.set(row.task, periods);
  }
  const tasks = [...byTask].map(([task, periods]) => ({ task, all: figuresOf(sumOf(periods)), periods }));
  return { from, period, tasks };
}

function sumOf(tallies: Tally[]): Tally {
  const sum = emptyTally();
  for (const each of tallies) {
    for (const key of ['completed', 'failed', 'cpuTime', 'cpuCount'] as const) sum[key] += each[key];
    for (const key of ['longestRun', 'longestWait'] as const) sum[key] = Math.max(sum[key], each[key]);
    for (const key of ['runs', 'waits'] as const) addTo(sum[key], each[key]);
    if (each.peakMemory !== null) sum.peakMemory = Math.max(sum.peakMemory ?? 0, each.peakMemory);
  }
  return sum;
}

export function figuresOf(tally: Tally) {
  const { completed, failed, runs, longestRun, waits, longestWait, cpuTime, cpuCount, peakMemory } = tally;
  const [run, wait] = [spreadOf(runs, longestRun), spreadOf(waits, longestWait)];
  return { completed, failed, run, wait, meanCpuTime: cpuCount > 0 ? cpuTime / cpuCount : null, peakMemory };
}

/** The middle of a bin may be above the longest time in it. */
function spreadOf(histogram: Histogram, max: number) {
  const [p50, p95] = [percentile(histogram, 0.5), percentile(histogram, 0.95)];
  return p50 === null || p95 === null ? null : { p50: Math.min(p50, max), p95: Math.min(p95, max), max };
}
