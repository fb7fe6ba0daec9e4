import type { Logger } from 'pino';
import type { Catalog } from '../catalog/catalog.ts';
import { Alarm, now } from '../job/clock.ts';
import { type Ending, type Outcome, outcomeOf } from '../job/outcome.ts';
import { jobPolicy } from '../job/policy.ts';
import type { Work } from '../pool/work.ts';
import { type ClaimReply, exchange } from '../store/exchange.ts';
import type { Session } from '../store/session.ts';
import { announceTasks } from '../store/tasks.ts';
import { type Registration, recountClaims } from '../store/workers.ts';
import type { Backlog, PlannedClaim } from './backlog.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Lease } from './lease.ts';
import { logOutcome, TroubleLog } from './log.ts';
import { pause } from './repeat.ts';

const RETRY_DELAY = 100;
/** Characters of results in one statement. */
const LARGEST_SETTLE = 32 * 1024 * 1024;

export interface LoopParts {
  database: Session;
  lease: Lease;
  catalog: Catalog;
  backlog: Backlog;
  dispatcher: Dispatcher;
  log: Logger;
}

/**
 * Claim → run → settle. One statement is in flight at a time. It settles whatever has ended since the last one and
 * claims for whatever is idle, so batches grow with the load and no timer has to flush them.
 */
export class Loop {
  /** Counts the statements sent. */
  turns = 0;
  claiming = true;
  readonly #parts: LoopParts;
  readonly #trouble: TroubleLog;
  readonly #alarm = new Alarm(() => this.wake());
  /** Kept until the database has them, however long that takes. */
  readonly #unsettled: Outcome[] = [];
  #state: 'asleep' | 'awake' | 'closed' = 'asleep';
  #turning: Promise<void> = Promise.resolve();
  #announced: { registration: Registration; version: number } | undefined;
  /** A statement failed, so a claim may have been committed whose reply never came. */
  #mayHaveLostClaims = false;

  constructor(parts: LoopParts) {
    this.#parts = parts;
    this.#trouble = new TroubleLog(parts.log, 'Settling and claiming');
  }

  get unsettled(): number {
    return this.#unsettled.length;
  }

  /** Nothing is claimed, running or unsettled. */
  get quiet(): boolean {
    return this.#state === 'asleep' && this.#parts.dispatcher.jobs.length === 0;
  }

  settle(job: Work, ending: Ending): void {
    const outcome = outcomeOf(job, ending);
    logOutcome(this.#parts.log, job.module.name, job.attempt, outcome);
    this.#unsettled.push(outcome);
    this.wake();
  }

  wake(): void {
    if (this.#state !== 'asleep') return;
    this.#state = 'awake';
    this.#turning = this.#turnUntilDone();
  }

  close(): Promise<void> {
    this.#state = 'closed';
    this.#alarm.stop();
    return this.#turning;
  }

  async #turnUntilDone(): Promise<void> {
    for (;;) {
      // Lets every child that has something to say be heard first.
      await new Promise(setImmediate);
      if (this.#state === 'closed') return;
      try {
        const lookedAt = now();
        const step = this.#nextStep();
        if (!step) return this.#sleep(lookedAt);
        this.turns++;
        await step;
        this.#trouble.succeeded();
      } catch (error) {
        this.#mayHaveLostClaims = true;
        this.#trouble.failed(error);
        await pause(RETRY_DELAY);
      }
    }
  }

  #sleep(lookedAt: number): void {
    this.#state = 'asleep';
    // A lane that was due already is waiting for an idle child or for the lease, and each of those wakes the loop.
    this.#alarm.ringBy(this.#parts.backlog.firstDueAfter(lookedAt));
  }

  #nextStep(): Promise<void> | undefined {
    const { lease, catalog, backlog, dispatcher } = this.#parts;
    const { registration } = lease;
    if (registration && this.#mayHaveLostClaims) return this.#recount(registration);
    if (
      registration &&
      (this.#announced?.registration !== registration || this.#announced.version !== catalog.version)
    ) {
      return this.#announce(registration);
    }
    const outcomes = firstThatFit(this.#unsettled);
    // Claiming only along with every outcome keeps the jobs in doubt to one for each slot.
    const mayClaim = this.claiming && lease.held && outcomes.length === this.#unsettled.length;
    const claims = mayClaim ? backlog.plan(dispatcher.capacity) : [];
    return outcomes.length + claims.length > 0 ? this.#exchange(outcomes, claims) : undefined;
  }

  async #exchange(outcomes: Outcome[], claims: PlannedClaim[]): Promise<void> {
    const { database, lease, dispatcher } = this.#parts;
    const { registration } = lease;
    const replies = await exchange(database, outcomes, registration, claims);
    this.#unsettled.splice(0, outcomes.length);
    if (replies.length < claims.length) return pause(RETRY_DELAY);
    // The reply may have been long on its way, and the jobs reclaimed since.
    const mayStart = this.claiming && lease.held && lease.registration === registration;
    for (const [i, claim] of claims.entries()) this.#accept(claim, replies[i] as ClaimReply, mayStart);
    dispatcher.dispatch();
  }

  #accept(claim: PlannedClaim, reply: ClaimReply, mayStart: boolean): void {
    const { backlog, dispatcher } = this.#parts;
    const { module } = claim;
    const jobs = reply.jobs.map(({ id, token, attempt, options, payload }): Work => {
      return { id, token, attempt, payload, module, policy: jobPolicy(module.policy, options) };
    });
    backlog.learn(claim, reply);
    if (mayStart) {
      dispatcher.startNow(jobs.slice(0, claim.slots));
      dispatcher.hold(module, jobs.slice(claim.slots));
    } else {
      for (const job of jobs) this.settle(job, { kind: 'unstarted' });
    }
  }

  /** Before any job of a task is claimed, the database has the policy by which to judge it if this worker is lost. */
  async #announce(registration: Registration): Promise<void> {
    const { version, reports } = this.#parts.catalog;
    await announceTasks(this.#parts.database, registration, reports);
    this.#announced = { registration, version };
  }

  /** Hands back the jobs that the database says this worker holds, but that it never heard of. */
  async #recount(registration: Registration): Promise<void> {
    registration.epoch++;
    const held = await recountClaims(this.#parts.database, registration);
    const known = new Set(
      [...this.#parts.dispatcher.jobs, ...this.#unsettled].map(({ id, token }) => `${id}/${token}`),
    );
    for (const { id, token } of held)
      if (!known.has(`${id}/${token}`)) this.#unsettled.push({ kind: 'unstarted', id, token });
    this.#mayHaveLostClaims = false;
  }
}

function firstThatFit(outcomes: Outcome[]): Outcome[] {
  let size = 0;
  const overflow = outcomes.findIndex((outcome) => {
    size += outcome.kind === 'completed' ? outcome.result.length : 4096;
    return size > LARGEST_SETTLE;
  });
  return outcomes.slice(0, overflow < 0 ? undefined : overflow);
}
