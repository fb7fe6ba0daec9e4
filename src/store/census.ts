import { now } from '../job/clock.ts';
import { messageOf } from '../job/errors.ts';
import type { JobStatus, QueueInfo } from '../job/job.ts';
import { queryJson, type Session } from './session.ts';

export interface Count {
  queue: string;
  status: JobStatus;
  /** They could start now. */
  due: boolean;
  count: number;
  /** In milliseconds, since the oldest became due. */
  age: number | null;
}

/** It reads every job. */
export function countAll(session: Session): Promise<Count[]> {
  return queryJson(
    session,
    `select json_build_object(
       'queue', queue, 'status', status, 'due', due, 'count', count(*),
       'age', case when due then extract(epoch from runner.now() - min(place)) * 1000 end
     )
     from runner.jobs, coalesce(parked_at, run_at) as place,
       coalesce(status in ('pending', 'retrying', 'waiting') and place <= runner.now(), false) as due
     group by queue, status, due`,
  );
}

/** The queues that are paused or have unfinished jobs, and any `others`. */
export function queuesIn(counts: Count[], paused: string[], others: string[] = []): QueueInfo[] {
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

export function oldestIn(counts: Count[], queue: string): number {
  return Math.max(0, ...counts.map((count) => (count.queue === queue ? (count.age ?? 0) : 0)));
}

/** Of the time, however often it is asked and however many jobs there are. */
const SHARE = 0.02;
const SHORTEST_INTERVAL = 500;
const LONGEST_INTERVAL = 300_000;

/** Exact counts, which grow older as counting grows slower. */
export class Census {
  last: { counts: Count[]; at: number } | undefined;
  /** Why the latest count failed, if it did. */
  problem: string | undefined;
  readonly #session: Session;
  #counting: Promise<void> | undefined;
  #goodUntil = 0;

  constructor(session: Session) {
    this.#session = session;
  }

  /** Counts again if that is due. Resolves when `last` is as new as it may be. */
  async refresh(): Promise<void> {
    if (now() >= this.#goodUntil) this.#counting ??= this.#count();
    await this.#counting;
  }

  /** For someone who has just changed many jobs, and wants to see it. */
  outdate(): void {
    this.#goodUntil = 0;
  }

  async #count(): Promise<void> {
    const at = now();
    try {
      this.last = { counts: await countAll(this.#session), at };
      this.problem = undefined;
    } catch (error) {
      this.problem = messageOf(error);
    }
    this.#counting = undefined;
    this.#goodUntil = at + Math.min(Math.max((now() - at) / SHARE, SHORTEST_INTERVAL), LONGEST_INTERVAL);
  }
}
