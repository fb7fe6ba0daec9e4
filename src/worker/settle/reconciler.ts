import type { Logger } from 'pino';
import type { Catalog } from '../../catalog/catalog.ts';
import { among, type Claim, type ClaimId, type Outcome, outcomeOf } from '../../job/rules/outcome.ts';
import { jobPolicy, NO_TASK } from '../../job/rules/policy.ts';
import type { Session } from '../../store/connection/session.ts';
import { type HeldJob, jobsHeldBy } from '../../store/queries/claims/lost-jobs.ts';
import { restoreClaims } from '../../store/queries/workers/restore-claims.ts';
import { moveToEpoch, type Registration, readEpoch } from '../../store/queries/workers/workers.ts';
import { now } from '../../util/clock.ts';
import { type Dispatcher, isSafeToRerun } from '../claim/dispatcher.ts';
import { pause } from '../loops/repeat.ts';
import { lostFailure } from '../maintenance/reclaimer.ts';
import { logOutcome } from '../monitor/log.ts';
import type { Settler } from './settler.ts';

/** In milliseconds: the wait for the heartbeat to find out that the lease is gone, and to get another. */
const NO_LEASE_DELAY = 100;
const MOST_IDS_LOGGED = 100;

export interface ReconcilerParts {
  database: Session;
  catalog: Catalog;
  dispatcher: Dispatcher;
  log: Logger;
  /** Kills these jobs as lost. */
  kill(matches: (job: Claim) => boolean): void;
}

/**
 * Makes the worker and the database agree on which jobs it holds. They can differ after a lost reply, and after a
 * failover to a standby that lacks the last commits. No claim may be sent while a step of this is under way.
 */
export class Reconciler {
  readonly #parts: ReconcilerParts;
  readonly #settler: Settler;
  readonly #disowned = new WeakSet<Claim>();
  #isInDoubt = false;
  #doubts = 0;
  /** The database may lack outcomes that the worker has forgotten. It outlasts a failed try, which moves the epoch. */
  #mayLackForgotten = false;
  #lastClaimAt = now();

  constructor(parts: ReconcilerParts, settler: Settler) {
    this.#parts = parts;
    this.#settler = settler;
  }

  /** A statement has failed, or another server may be answering. */
  doubt(): void {
    this.#isInDoubt = true;
    this.#doubts++;
  }

  onClaimed(): void {
    if (!this.#isInDoubt) this.#lastClaimAt = now();
  }

  /** The database has no such claim. Its outcome must not be sent, since a later claim could have the same token. */
  isDisowned(job: Claim): boolean {
    return this.#disowned.has(job);
  }

  /** Gives the step that must come before the next claim, if there is one. */
  nextStep(registration: Registration): Promise<void> | undefined {
    if (this.#isInDoubt) return this.#reconcile(registration);
    return this.#settler.recent.isFull ? this.#forgetOldOutcomes(registration) : undefined;
  }

  async #forgetOldOutcomes(registration: Registration): Promise<void> {
    const { recent } = this.#settler;
    const from = registration.epoch++;
    recent.beginGeneration(registration);
    // After a failure the two may be at different epochs, which reconciling puts right.
    if (!(await moveToEpoch(this.#parts.database, registration, from).catch(() => false))) this.doubt();
    if (!this.#isInDoubt) recent.forgetOldGenerations();
  }

  async #reconcile(registration: Registration): Promise<void> {
    const { database, dispatcher } = this.#parts;
    const { recent, unsettled } = this.#settler;
    const doubts = this.#doubts;
    // Read before the database is, since jobs go on ending and being settled meanwhile.
    const inHand = [...dispatcher.jobs, ...unsettled];
    const stored = recent.all;

    const storedEpoch = await readEpoch(database, registration);
    if (storedEpoch === undefined) return pause(NO_LEASE_DELAY);
    this.#mayLackForgotten ||= !recent.reachesBackTo(registration, storedEpoch);
    registration.epoch++;
    if (!(await moveToEpoch(database, registration, storedEpoch))) return;
    await this.#restore(registration, [...stored, ...inHand]);
    const held = await jobsHeldBy(database, registration);
    if (this.#doubts !== doubts) return;

    const isInHand = among(inHand);
    this.#settleStrays(
      held.filter((job) => !isInHand(job)),
      stored,
    );
    this.#disown(among(held));
    this.#isInDoubt = false;
    this.#mayLackForgotten = false;
  }

  /** A job whose claim was lost is waiting again. If it is not safe to rerun, the worker takes that claim back. */
  async #restore(registration: Registration, claims: (Claim | Outcome)[]): Promise<void> {
    const { database, log, kill } = this.#parts;
    const latest = [...new Map(claims.map((claim) => [claim.id, claim])).values()];
    const unsafe = latest.filter(
      (claim) => !isSafeToRerun(claim.policy) && !('kind' in claim && claim.kind === 'unstarted'),
    );
    if (unsafe.length === 0) return;
    const { restored, rerun } = await restoreClaims(database, registration, unsafe, now() - this.#lastClaimAt);
    if (rerun.length > 0)
      log.error(
        idsOf(rerun),
        'The database lost the claims of jobs that are not safe to rerun, and another worker has run them again',
      );
    if (restored.length === 0) return;
    log.warn(
      idsOf(restored),
      'The database lost the claims of jobs that had started, and this worker has restored them',
    );
    // Other workers may have filled these jobs' places under their limits.
    const isRestored = among(restored);
    kill((job) => job.policy.concurrency !== undefined && isRestored(job));
  }

  /** Settles the jobs that the database says this worker holds, though it does not. */
  #settleStrays(strays: HeldJob[], stored: Outcome[]): void {
    const { catalog, log } = this.#parts;
    const latest = new Map(stored.map((outcome) => [outcome.id, outcome]));
    const resent: Outcome[] = [];
    for (const job of strays) {
      const known = latest.get(job.id);
      const claim = { ...job, policy: jobPolicy(catalog.get(job.task)?.policy ?? NO_TASK, job.options) };
      if (known?.token === job.token) {
        resent.push(known);
        this.#settler.add(known);
      } else if (this.#mayLackForgotten) {
        const failure = lostFailure('The database lost its outcome, as in a failover, and its worker no longer has it');
        const outcome = outcomeOf(claim, { kind: 'failed', failure });
        logOutcome(log, outcome);
        this.#settler.add(outcome);
      } else {
        // The reply to its claim never came, so it has not started.
        this.#settler.release([claim]);
      }
    }
    if (resent.length > 0) log.warn(idsOf(resent), 'The database lost the outcomes of jobs, so they are stored again');
  }

  /** Kills the jobs that this worker runs, though the database does not say so. */
  #disown(isHeld: (job: ClaimId) => boolean): void {
    const { dispatcher, log, kill } = this.#parts;
    const jobs = dispatcher.jobs.filter((job) => !isHeld(job) && !this.isDisowned(job));
    if (jobs.length === 0) return;
    for (const job of jobs) this.#disowned.add(job);
    log.warn(idsOf(jobs), 'The database no longer has the claims of jobs that this worker runs, so they are killed');
    kill((job) => this.isDisowned(job));
  }
}

function idsOf(jobs: ClaimId[]): { count: number; jobIds: string[] } {
  return { count: jobs.length, jobIds: jobs.slice(0, MOST_IDS_LOGGED).map(({ id }) => id) };
}
