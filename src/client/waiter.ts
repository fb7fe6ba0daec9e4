import { ResultTimeoutError, UsageError } from '../job/errors/classes.ts';
import { isTransient } from '../store/connection/error-kinds.ts';
import type { Session } from '../store/connection/session.ts';
import { pollResults } from '../store/queries/jobs/outcomes.ts';
import { Alarm, now } from '../util/clock.ts';

/** The pause between looks is this share of the time waited so far, so it adds about as much to the wait. */
const PAUSE_SHARE = 0.1;
const LONGEST_PAUSE = 250;

interface Wait {
  id: string;
  since: number;
  deadline: number;
  /** It has had its first look. */
  seen: boolean;
  resolve(result: string | undefined): void;
  reject(error: unknown): void;
}

/**
 * Watches for jobs to finish, all with one statement. It polls, because a notification for each outcome would slow
 * every worker whether or not anyone waits. A wait outlasts an outage.
 */
export class Waiter {
  readonly #session: Session;
  readonly #waits = new Set<Wait>();
  readonly #alarm = new Alarm(() => this.#onAlarm());
  #looking = false;
  #closed = false;

  constructor(session: Session) {
    this.#session = session;
  }

  /**
   * Resolves when the job has finished or is gone: to its result's JSON, if it has a small one. Always takes one look,
   * however soon `deadline` is.
   */
  wait(id: string, deadline: number): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      this.#waits.add({ id, since: now(), deadline, seen: false, resolve, reject });
      void this.#look();
    });
  }

  /** Fails each wait whose job is unfinished. One that has not had its first look still gets it. */
  close(): void {
    this.#closed = true;
    this.#schedule();
  }

  #onAlarm(): void {
    this.#schedule();
    void this.#look();
  }

  async #look(): Promise<void> {
    if (this.#looking || this.#waits.size === 0) return;
    this.#looking = true;
    const waits = [...this.#waits];
    try {
      const states = await pollResults(
        this.#session,
        waits.map(({ id }) => id),
      );
      for (const wait of waits) {
        const state = states.get(wait.id);
        if (state === 'unfinished') continue;
        this.#waits.delete(wait);
        wait.resolve(state?.json);
      }
    } catch (error) {
      if (!isTransient(error)) for (const wait of waits) this.#fail(wait, error);
    }
    for (const wait of waits) wait.seen = true;
    this.#looking = false;
    this.#schedule();
  }

  /** Ends the waits that have timed out, and sets the time of the next look. */
  #schedule(): void {
    const time = now();
    let next = Infinity;
    for (const wait of this.#waits) {
      if (wait.seen && this.#closed) {
        this.#fail(wait, new UsageError(`The queue was closed while waiting for job ${wait.id}`));
      } else if (wait.seen && time >= wait.deadline) {
        this.#fail(wait, new ResultTimeoutError(`Job ${wait.id} had not finished when the wait for it timed out`));
      } else {
        next = Math.min(
          next,
          wait.seen ? wait.deadline : next,
          time + Math.min((time - wait.since) * PAUSE_SHARE, LONGEST_PAUSE),
        );
      }
    }
    this.#alarm.stop();
    this.#alarm.ringBy(next);
  }

  #fail(wait: Wait, error: unknown): void {
    this.#waits.delete(wait);
    wait.reject(error);
  }
}
