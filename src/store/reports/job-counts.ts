import type { JobStatus, QueueInfo } from '../../job/api/job.ts';
import { now } from '../../util/clock.ts';
import { queryJson, type Session } from '../connection/session.ts';

export interface Count {
  queue: string;
  status: JobStatus;
  /** Whether these jobs could start now. */
  due: boolean;
  count: number;
  /** In milliseconds, since the oldest became due. */
  age: number | null;
}

/** Rows whose `count`s add up to the number of finished jobs, by `queue`, `task` and `status`. */
export const FINISHED_COUNTS = '(table runner.finished_totals union all table runner.finished_changes)';

/** A statement that gives a `Count` for each queue and finished status. */
export const FINISHED_BY_QUEUE = `
  select json_build_object('queue', queue, 'status', status, 'due', false, 'count', sum(count), 'age', null)
  from ${FINISHED_COUNTS} as counts group by queue, status having sum(count) > 0`;

/** Counts by queue and status. It reads every unfinished job, so callers that repeat it use a `CountCache`. */
export function countAll(session: Session): Promise<Count[]> {
  return queryJson(
    session,
    `select json_build_object(
       'queue', queue, 'status', status, 'due', due, 'count', count(*),
       'age', case when due then extract(epoch from runner.now() - min(place)) * 1000 end
     )
     from runner.unfinished_jobs, coalesce(parked_at, run_at) as place,
       coalesce(status <> 'running' and place <= runner.now(), false) as due
     group by queue, status, due
     union all
     ${FINISHED_BY_QUEUE}`,
  );
}

/** The queues that are paused or have unfinished jobs, and any `others`. */
export function summarizeQueues(counts: Count[], paused: string[], others: string[] = []): QueueInfo[] {
  const queues = new Map<string, QueueInfo>();
  const queueOf = (name: string) =>
    queues.get(name) ??
    (queues
      .set(name, { name, paused: paused.includes(name), due: 0, scheduled: 0, running: 0 })
      .get(name) as QueueInfo);
  for (const name of [...paused, ...others]) queueOf(name);
  for (const { queue, status, due, count } of counts) {
    if (status === 'running') queueOf(queue).running += count;
    else if (['pending', 'retrying', 'waiting'].includes(status)) queueOf(queue)[due ? 'due' : 'scheduled'] += count;
  }
  return [...queues.values()].sort((a, b) => (a.name < b.name ? -1 : 1));
}

export function oldestDueAge(counts: Count[], queue: string): number {
  return Math.max(0, ...counts.map((count) => (count.queue === queue ? (count.age ?? 0) : 0)));
}

/** Counting takes at most this share of the time, however often counts are asked for. */
const TIME_SHARE = 0.02;
const SHORTEST_INTERVAL = 500;
const LONGEST_INTERVAL = 300_000;

/** Exact counts, cached for longer the longer counting takes: up to five minutes on a large backlog. */
export class CountCache {
  last: { counts: Count[] } | undefined;
  readonly #session: Session;
  #counting: Promise<void> | undefined;
  #expiresAt = 0;
  #lastTook = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Counts again if that is due. Resolves when `last` is as new as it may be. */
  async refresh(): Promise<void> {
    if (now() >= this.#expiresAt) this.#counting ??= this.#count();
    await this.#counting;
  }

  async #count(): Promise<void> {
    const at = now();
    this.last = await countAll(this.#session).then(
      (counts) => ({ counts }),
      () => this.last,
    );
    this.#counting = undefined;
    // One slow count may only have waited for a lock, or for the database to start. It takes two to slow the pace.
    const took = Math.min(now() - at, this.#lastTook);
    this.#lastTook = now() - at;
    this.#expiresAt = at + Math.min(Math.max(took / TIME_SHARE, SHORTEST_INTERVAL), LONGEST_INTERVAL);
  }
}
