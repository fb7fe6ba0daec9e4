import type { Outcome } from '../../job/rules/outcome.ts';
import type { Session } from '../../store/connection/session.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { type ActivityCounts, type ChildState, reportActivity } from '../../store/reports/activity.ts';

export const REPORT_INTERVAL = 1000;

/** Tells the database what this worker has done and is doing. An idle worker writes nothing. */
export class Reporter {
  readonly #children: () => ChildState[];
  #tally: ActivityCounts = { completed: 0, failed: 0, waited: 0 };
  #lastReport = '';

  constructor(children: () => ChildState[]) {
    this.#children = children;
  }

  count(outcome: Outcome): void {
    if (outcome.kind !== 'completed' && outcome.kind !== 'failed') return;
    this.#tally[outcome.kind]++;
    this.#tally.waited += outcome.waited ?? 0;
  }

  /** What cannot be stored is dropped: it is only for charts. */
  async report(session: Session, registration: Registration | undefined): Promise<void> {
    const tally = this.#tally;
    const children = JSON.stringify(this.#children());
    const report = `${registration?.id} ${children}`;
    if (!registration || (report === this.#lastReport && tally.completed + tally.failed === 0)) return;
    this.#tally = { completed: 0, failed: 0, waited: 0 };
    await reportActivity(session, registration, children, tally);
    this.#lastReport = report;
  }
}
