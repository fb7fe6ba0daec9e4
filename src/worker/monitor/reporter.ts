import type { Outcome } from '../../job/rules/outcome.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { type ActivityCounts, type ChildState, reportActivity } from '../../store/reports/activity.ts';
import { record } from '../../store/reports/histogram.ts';
import { emptyTally, reportTaskActivity, type Tally } from '../../store/reports/task-activity.ts';
import { now } from '../../util/clock.ts';

export const REPORT_INTERVAL = 1000;
/** Each task's figures rewrite two rows that all workers share, so they are stored less often. */
const TASKS_INTERVAL = 5000;

const noActivity = (): ActivityCounts => ({ completed: 0, failed: 0, waited: 0, longestWait: 0 });

/** Tells the database what this worker has done and is doing. An idle worker writes nothing. */
export class Reporter {
  readonly #children: () => ChildState[];
  readonly #queues: readonly string[] | undefined;
  #activity = noActivity();
  #tallies = new Map<string, Tally>();
  #talliesDueAt = 0;
  #lastReport = '';

  /** `queues` is absent for a worker that serves them all. */
  constructor(children: () => ChildState[], queues?: readonly string[]) {
    this.#children = children;
    this.#queues = queues;
  }

  count(outcome: Outcome): void {
    if (outcome.kind !== 'completed' && outcome.kind !== 'failed') return;
    const { kind, task, waited, duration, cpuTime, peakMemory } = outcome;
    const activity = this.#activity;
    const tally = this.#tallies.get(task) ?? (this.#tallies.set(task, emptyTally()).get(task) as Tally);
    activity[kind]++;
    tally[kind]++;
    if (waited !== undefined) {
      activity.waited += waited;
      activity.longestWait = Math.max(activity.longestWait, waited);
      record(tally.waits, waited);
      tally.longestWait = Math.max(tally.longestWait, waited);
    }
    if (duration !== undefined) {
      record(tally.runs, duration);
      tally.longestRun = Math.max(tally.longestRun, duration);
    }
    if (cpuTime !== undefined) {
      tally.cpuTime += cpuTime;
      tally.cpuCount++;
    }
    if (peakMemory !== undefined) tally.peakMemory = Math.max(tally.peakMemory ?? 0, peakMemory);
  }

  /** What cannot be stored is dropped: it is only for charts. */
  async report(session: Session, registration: Registration | undefined): Promise<void> {
    if (!registration) return;
    await this.#reportActivity(session, registration);
    if (this.#tallies.size === 0 || now() < this.#talliesDueAt) return;
    const tallies = this.#tallies;
    this.#tallies = new Map();
    this.#talliesDueAt = now() + TASKS_INTERVAL;
    await reportTaskActivity(session, tallies);
  }

  /** The last report, which holds nothing back. */
  flush(session: Session, registration: Registration | undefined): Promise<void> {
    this.#talliesDueAt = 0;
    return this.report(session, registration);
  }

  async #reportActivity(session: Session, registration: Registration): Promise<void> {
    const activity = this.#activity;
    const children = JSON.stringify(this.#children());
    const report = `${registration.id} ${children}`;
    if (report === this.#lastReport && activity.completed + activity.failed === 0) return;
    this.#activity = noActivity();
    await reportActivity(session, registration, { children, queues: this.#queues }, activity);
    this.#lastReport = report;
  }
}
