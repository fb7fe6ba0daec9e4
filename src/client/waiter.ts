import { Alarm, now } from '../job/clock.ts';
import { ResultTimeoutError, UsageError } from '../job/errors.ts';
import type { Database } from '../store/database.ts';
import { unfinishedAmong } from '../store/read-jobs.ts';

/** The pause between looks is this share of the time waited so far, so it adds about as much to the wait. */
const PAUSE_SHARE = 0.1;
const LONGEST_PAUSE = 250;

interface Wait {
  id: string;
  since: number;
  deadline: number;
  /** Without an error, the job has finished or is gone. */
  end(error?: Error): void;
}

/**
 * Watches for jobs to finish, all with one statement. It polls, because a notification for each outcome would slow
 * every worker whether or not anyone waits. It outlasts an outage of the database.
 */
export class Waiter {
  readonly #database: Database;
  readonly #waits = new Set<Wait>();
  readonly #alarm = new Alarm(() => this.#onAlarm());
  #looking = false;

  constructor(database: Database) {
    this.#database = database;
  }

  /** Always takes one look, however soon `deadline` is. */
  async wait(id: string, deadline: number): Promise<void> {
    const since = now();
    if ((await unfinishedAmong(this.#database, [id])).size === 0) return;
    return new Promise((resolve, reject) => {
      const wait: Wait = {
        id,
        since,
        deadline,
        end: (error) => {
          this.#waits.delete(wait);
          if (this.#waits.size === 0) this.#alarm.stop();
          if (error) reject(error);
          else resolve();
        },
      };
      this.#waits.add(wait);
      this.#alarm.ringBy(now());
    });
  }

  close(): void {
    for (const { id, end } of this.#waits) end(new UsageError(`The queue was closed while waiting for job ${id}`));
  }

  #onAlarm(): void {
    const time = now();
    for (const { id, since, deadline, end } of this.#waits) {
      if (time >= deadline) end(new ResultTimeoutError(`Job ${id} had not finished when the wait for it timed out`));
      else this.#alarm.ringBy(Math.min(deadline, time + Math.min((time - since) * PAUSE_SHARE, LONGEST_PAUSE)));
    }
    if (!this.#looking && this.#waits.size > 0) void this.#look([...this.#waits]);
  }

  async #look(waits: Wait[]): Promise<void> {
    this.#looking = true;
    const unfinished = await unfinishedAmong(
      this.#database,
      waits.map(({ id }) => id),
    ).catch(() => undefined);
    this.#looking = false;
    for (const { id, end } of waits) if (unfinished?.has(id) === false) end();
  }
}
