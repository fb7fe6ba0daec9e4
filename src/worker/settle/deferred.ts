import type { Logger } from 'pino';
import type { Claim } from '../../job/rules/outcome.ts';
import { now } from '../../util/clock.ts';

/** One job may be unlucky. A second suggests that the task's other jobs would be deferred too, and fill every slot. */
const HOLD_BACK_FROM = 2;
/** In milliseconds. Most transactions end sooner, and are not worth a warning. */
const WARN_AFTER = 1000;

/** Keeps count of the jobs that cannot be completed yet, because an open transaction holds a unique key that they chain. */
export class DeferredOutcomes {
  readonly #log: Logger;
  readonly #onFreed: (task: string) => void;
  /** By job id. */
  readonly #jobs = new Map<string, { since: number; hasWarned: boolean }>();
  readonly #countByTask = new Map<string, number>();

  /** `onFreed` is called when a task is no longer held back. */
  constructor(log: Logger, onFreed: (task: string) => void) {
    this.#log = log;
    this.#onFreed = onFreed;
  }

  get count(): number {
    return this.#jobs.size;
  }

  /** Whether to claim no more of this task, so that the slots which are left go to other work. */
  holdsBack(task: string): boolean {
    return (this.#countByTask.get(task) ?? 0) >= HOLD_BACK_FROM;
  }

  /** Call it each time that the job's outcome is deferred. */
  add({ id, task }: Claim): void {
    const known = this.#jobs.get(id);
    if (!known) {
      this.#jobs.set(id, { since: now(), hasWarned: false });
      this.#countByTask.set(task, (this.#countByTask.get(task) ?? 0) + 1);
    } else if (!known.hasWarned && now() - known.since >= WARN_AFTER) {
      known.hasWarned = true;
      this.#log.warn(
        { jobId: id, task },
        'This job has run, but chains a unique job whose key an open transaction holds. It keeps its slot until that ends',
      );
    }
  }

  delete({ id, task }: Claim): void {
    const known = this.#jobs.get(id);
    if (!known) return;
    this.#jobs.delete(id);
    const left = (this.#countByTask.get(task) as number) - 1;
    this.#countByTask.set(task, left);
    if (known.hasWarned) this.#log.info({ jobId: id, task }, 'The outcome that waited for a transaction is stored');
    if (left === HOLD_BACK_FROM - 1) this.#onFreed(task);
  }
}
