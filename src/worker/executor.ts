import type { Logger } from 'pino';
import type { Catalog } from '../catalog/catalog.ts';
import { isTracing } from '../job/options/tracing.ts';
import { type Claim, type Ending, outcomeOf } from '../job/rules/outcome.ts';
import { jobPolicy } from '../job/rules/policy.ts';
import type { ClaimedJob, TaskModule } from '../pool/types.ts';
import type { Session } from '../store/connection/session.ts';
import type { ClaimReply } from '../store/queries/claims/settle-and-claim.ts';
import type { Notice } from '../store/queries/workers/notices.ts';
import { Alarm, now } from '../util/clock.ts';
import { Announcer } from './claim/announcer.ts';
import type { Backlog } from './claim/backlog.ts';
import type { Dispatcher } from './claim/dispatcher.ts';
import { type PlannedClaim, planClaims } from './claim/plan.ts';
import type { Stagger } from './claim/stagger.ts';
import { FailureLog, type GiveUp } from './loops/failure-log.ts';
import { pause } from './loops/repeat.ts';
import { StepLoop } from './loops/step-loop.ts';
import type { Lease } from './maintenance/lease.ts';
import { logOutcome } from './monitor/log.ts';
import { beginSpan, endSpan } from './monitor/spans.ts';
import type { OutcomeEvents } from './settle/outcome-events.ts';
import { Reconciler } from './settle/reconciler.ts';
import { Settler } from './settle/settler.ts';

/** In milliseconds: the wait after the database has refused to claim, because the lease is not in force. */
const REFUSED_CLAIM_DELAY = 100;

export interface ExecutorParts {
  database: Session;
  lease: Lease;
  catalog: Catalog;
  backlog: Backlog;
  dispatcher: Dispatcher;
  stagger: Stagger;
  events: OutcomeEvents;
  log: Logger;
  giveUp: GiveUp;
  onNotice(notice: Notice): void;
  /** Kills these jobs as lost. */
  kill(matches: (job: Claim) => boolean): void;
}

/** The jobs of one task that one statement has claimed. */
interface Claimed {
  forSlots: ClaimedJob[];
  prefetched: ClaimedJob[];
}

/**
 * A job's way through a worker, top to bottom: plan, claim, run, judge, settle.
 *
 * One statement both settles the jobs that have ended and claims for the slots that they free. So a worker's death
 * never leaves more than one job in doubt for each slot.
 */
export class Executor {
  isClaiming = true;
  readonly settler: Settler;
  readonly #parts: ExecutorParts;
  readonly #loop: StepLoop;
  readonly #alarm = new Alarm(() => this.wake());
  readonly #announcer: Announcer;
  readonly #reconciler: Reconciler;

  constructor(parts: ExecutorParts) {
    this.#parts = parts;
    this.#announcer = new Announcer(parts.database, parts.catalog);
    this.#loop = new StepLoop(() => this.#nextStep(), new FailureLog(parts.log, 'Settling and claiming', parts.giveUp));
    this.settler = new Settler(parts, () => this.wake());
    this.#reconciler = new Reconciler(parts, this.settler);
  }

  /** Gives the next statement to run, or nothing if there is none until `wake`. */
  #nextStep(): Promise<void> | undefined {
    const { lease, backlog, dispatcher } = this.#parts;
    const { registration } = lease;
    const time = now();
    if (registration && this.#announcer.isBehind(registration)) return this.#announcer.announce(registration);
    const reconciling = registration && this.#reconciler.nextStep(registration);
    if (reconciling) return reconciling;
    if (dispatcher.gatherUntil > time) return this.#sleepUntil(dispatcher.gatherUntil);
    const plans = this.#plan();
    if (plans.length > 0 || this.settler.hasOutcomes) return this.#claim(plans);
    // A lane that is due already waits for an idle child, for room or for the lease, and each of those calls `wake`.
    return this.#sleepUntil(backlog.firstDueAfter(time));
  }

  /** 1. Decide how many jobs to claim from which lanes. */
  #plan(): PlannedClaim[] {
    const { lease, backlog, dispatcher } = this.#parts;
    if (!this.isClaiming || !lease.held || this.settler.isFull) return [];
    return planClaims(backlog.dueQueues(), dispatcher.capacity(this.settler.reservedSlots));
  }

  /** 2. Claim them, in the commit that settles the jobs before them. */
  async #claim(plans: PlannedClaim[]): Promise<void> {
    const { lease, backlog, dispatcher, stagger } = this.#parts;
    const { registration } = lease;
    const replies = await this.settler.settleAndClaim(plans).catch((error) => {
      // The claim may have been committed all the same.
      this.#reconciler.doubt();
      throw error;
    });
    if (replies.length < plans.length) return pause(REFUSED_CLAIM_DELAY);
    this.#reconciler.onClaimed();
    // The reply may have been long on its way, and the jobs reclaimed since.
    const mayRun = this.isClaiming && lease.held && lease.registration === registration;
    // One task's jobs can share a child whatever their lanes, which saves waking a child for each lane.
    const byModule = new Map<TaskModule, Claimed>();
    for (const [i, plan] of plans.entries()) {
      const reply = replies[i] as ClaimReply;
      backlog.update(plan, reply);
      const claimed = byModule.get(plan.module) ?? { forSlots: [], prefetched: [] };
      for (const [rank, job] of claimedJobs(plan, reply).entries())
        (rank < plan.slots ? claimed.forSlots : claimed.prefetched).push(job);
      byModule.set(plan.module, claimed);
    }
    for (const [module, claimed] of byModule) this.#run(module, claimed, mayRun);
    dispatcher.dispatch();
    stagger.onClaimed(replies);
  }

  /** 3. Run them. The dispatcher gives them to children, where each becomes an `Attempt`. */
  #run(module: TaskModule, { forSlots, prefetched }: Claimed, mayRun: boolean): void {
    const { catalog, dispatcher } = this.#parts;
    // The module may have been reloaded, or have broken, since the claim was planned.
    if (!mayRun || catalog.get(module.name) !== module) return this.settler.release([...forSlots, ...prefetched]);
    if (isTracing()) [...forSlots, ...prefetched].forEach(beginSpan);
    dispatcher.start(module, forSlots);
    dispatcher.prefetch(module, prefetched);
  }

  /** 4. Judge how each has ended, by its retry policy. 5. Settle it, with the next statement. */
  finish(job: ClaimedJob, ending: Ending): void {
    const { backlog, dispatcher, events, log } = this.#parts;
    const outcome = outcomeOf(job, ending);
    logOutcome(log, outcome);
    endSpan(job, outcome);
    events.onJudged(outcome, job);
    // The slot that it frees under its task's limit can be claimed in the statement that frees it.
    if (job.policy.concurrency) backlog.free(job.task);
    const hadSlot = dispatcher.freeSlot(job, ending);
    if (this.#reconciler.isDisowned(job)) return this.wake();
    if (!hadSlot) return this.settler.addPrefetched(outcome);
    this.settler.add(outcome);
    // While more quick jobs are about to end, the alarm is set for when they will have.
    if (dispatcher.gatherUntil <= now()) this.wake();
  }

  /** The database may have lost commits, so the worker compares what it holds with it before it claims again. */
  resync(): void {
    this.#announcer.doubt();
    this.#reconciler.doubt();
    this.wake();
  }

  wake(): void {
    this.#loop.wake();
  }

  /** Counts the statements that could have claimed. */
  get statements(): number {
    return this.#loop.steps;
  }

  /** Nothing is claimed, running or unsettled. */
  get isQuiet(): boolean {
    return this.#loop.asleep && this.settler.unsettled.length === 0 && this.#parts.dispatcher.jobs.length === 0;
  }

  async close(): Promise<void> {
    await Promise.all([this.#loop.close(), this.settler.close()]);
    this.#alarm.stop();
    this.#parts.stagger.close();
  }

  #sleepUntil(time: number): undefined {
    this.#alarm.ringBy(time);
  }
}

function claimedJobs({ module, head: { task, queue } }: PlannedClaim, { jobs }: ClaimReply): ClaimedJob[] {
  return jobs.map(({ id, token, attempt, waited, options, payload }) => {
    const policy = jobPolicy(module.policy, options);
    const hasOwnMemoryLimit = options?.maxMemory !== undefined;
    return { id, token, task, queue, attempt, waited, payload, module, policy, hasOwnMemoryLimit };
  });
}
