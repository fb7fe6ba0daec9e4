import type { Logger } from 'pino';
import type { Catalog } from '../catalog/catalog.ts';
import { Alarm, now } from '../job/clock.ts';
import { among, type Claim, type Ending, type JudgedClaim, type Outcome, outcomeOf } from '../job/outcome.ts';
import { jobPolicy, NO_TASK } from '../job/policy.ts';
import { isTracing } from '../job/tracing.ts';
import type { Work } from '../pool/work.ts';
import { jobsHeldBy } from '../store/lost-jobs.ts';
import type { Notice } from '../store/notices.ts';
import type { Session } from '../store/session.ts';
import { type ClaimReply, settleAndClaim } from '../store/settle-and-claim.ts';
import { moveToEpoch, type Registration } from '../store/workers.ts';
import { Announcer } from './announcer.ts';
import type { Backlog, PlannedClaim } from './backlog.ts';
import type { Dispatcher } from './dispatcher.ts';
import type { Herald } from './herald.ts';
import type { Lease } from './lease.ts';
import { logOutcome, type Patience, TroubleLog } from './log.ts';
import { beginSpan, endSpan } from './monitor/spans.ts';
import { Outbox } from './outbox.ts';
import { Pump } from './pump.ts';
import { pause } from './repeat.ts';

const REFUSED_CLAIM_DELAY = 100;
const DEFERRAL = 200;

export interface LoopParts {
  database: Session;
  lease: Lease;
  catalog: Catalog;
  backlog: Backlog;
  dispatcher: Dispatcher;
  herald: Herald;
  log: Logger;
  patience: Patience;
  hear(notice: Notice): void;
}

/**
 * Claim → run → settle. Each statement settles what has ended in the slots and claims for what is idle, in one commit,
 * so that a worker's death never leaves more than one job in doubt for each slot. Jobs claimed ahead are not under that
 * bound, and come in batches large enough to keep a second connection busy, so their outcomes go by themselves.
 */
export class Loop {
  claiming = true;
  readonly #parts: LoopParts;
  readonly #alarm = new Alarm(() => this.wake());
  readonly #fromSlots = new Outbox();
  readonly #fromAhead = new Outbox();
  /** Each is as much in doubt as a running job, and so keeps a slot. */
  readonly #deferred = new Set<Outcome>();
  readonly #main: Pump;
  readonly #side: Pump;
  readonly #announcer: Announcer;
  /** A claim may have been committed whose reply never came. */
  #mayHaveLostClaims = false;

  constructor(parts: LoopParts) {
    this.#parts = parts;
    this.#announcer = new Announcer(parts.database, parts.catalog);
    this.#main = new Pump(() => this.#nextStep(), new TroubleLog(parts.log, 'Settling and claiming', parts.patience));
    this.#side = new Pump(() => this.#settleAhead(), new TroubleLog(parts.log, 'Settling'));
  }

  /** Counts the statements that could have claimed. */
  get turns(): number {
    return this.#main.steps;
  }

  get unsettled(): Claim[] {
    return [...this.#fromSlots.outcomes, ...this.#fromAhead.outcomes, ...this.#deferred];
  }

  /** Nothing is claimed, running or unsettled. */
  get quiet(): boolean {
    return this.#main.asleep && this.unsettled.length === 0 && this.#parts.dispatcher.jobs.length === 0;
  }

  settle(job: Work, ending: Ending): void {
    const outcome = outcomeOf(job, ending);
    logOutcome(this.#parts.log, outcome);
    endSpan(job, outcome);
    // The slot that it frees can be claimed in the statement that frees it.
    if (job.policy.concurrency) this.#parts.backlog.free(job.task);
    const hadSlot = this.#parts.dispatcher.vacate(job);
    (hadSlot ? this.#fromSlots : this.#fromAhead).add(outcome);
    if (!hadSlot) this.#side.wake();
    // While more are about to end, the loop's alarm is set.
    else if (this.#parts.dispatcher.gatherUntil <= now()) this.#main.wake();
  }

  wake(): void {
    this.#main.wake();
  }

  async close(): Promise<void> {
    await Promise.all([this.#main.close(), this.#side.close()]);
    this.#alarm.stop();
  }

  #nextStep(): Promise<void> | undefined {
    const { lease, backlog, dispatcher } = this.#parts;
    const { registration } = lease;
    const time = now();
    if (registration && this.#mayHaveLostClaims) return this.#recount(registration);
    if (registration && this.#announcer.isBehind(registration)) return this.#announcer.announce(registration);
    if (dispatcher.gatherUntil > time) return this.#sleepUntil(dispatcher.gatherUntil);
    const mayClaim = this.claiming && lease.held && !this.#fromSlots.full && !this.#fromAhead.full;
    const claims = mayClaim ? backlog.plan(dispatcher.capacity(this.#deferred.size)) : [];
    if (claims.length + this.#fromSlots.outcomes.length > 0) return this.#settleAndClaim(claims);
    // A lane that is due already waits for an idle child, for room or for the lease, and each of those wakes the loop.
    return this.#sleepUntil(backlog.firstDueAfter(time));
  }

  #sleepUntil(time: number): undefined {
    this.#alarm.ringBy(time);
  }

  async #settleAndClaim(claims: PlannedClaim[]): Promise<void> {
    const { lease, dispatcher } = this.#parts;
    const { registration } = lease;
    this.#mayHaveLostClaims ||= claims.length > 0;
    const replies = await this.#send(this.#fromSlots, claims);
    this.#mayHaveLostClaims = false;
    if (replies.length < claims.length) return pause(REFUSED_CLAIM_DELAY);
    // The reply may have been long on its way, and the jobs reclaimed since.
    const mayStart = this.claiming && lease.held && lease.registration === registration;
    for (const [i, claim] of claims.entries()) this.#accept(claim, replies[i] as ClaimReply, mayStart);
    dispatcher.dispatch();
  }

  async #send(outbox: Outbox, claims: PlannedClaim[]): Promise<ClaimReply[]> {
    const { database, lease, herald } = this.#parts;
    const reply = await outbox.send(async (outcomes) => {
      const answer = await settleAndClaim(database, outcomes, lease.registration, claims);
      const isDeferred = ({ id }: Outcome) => answer.deferred.includes(id);
      for (const outcome of outcomes.filter(isDeferred)) this.#defer(outcome);
      herald.hear(outcomes.filter((outcome) => !isDeferred(outcome)));
      return answer;
    });
    for (const notice of reply.notices) this.#parts.hear(notice);
    return reply.claims;
  }

  #defer(outcome: Outcome): void {
    this.#deferred.add(outcome);
    setTimeout(() => {
      this.#deferred.delete(outcome);
      this.#fromSlots.add(outcome);
      this.wake();
    }, DEFERRAL).unref();
  }

  #accept(claim: PlannedClaim, reply: ClaimReply, mayStart: boolean): void {
    const { backlog, catalog, dispatcher } = this.#parts;
    const { module } = claim;
    const jobs = reply.jobs.map(({ id, token, attempt, waited, options, payload }): Work => {
      return {
        id,
        token,
        task: module.name,
        queue: claim.head.queue,
        attempt,
        waited,
        payload,
        module,
        policy: jobPolicy(module.policy, options),
      };
    });
    backlog.learn(claim, reply);
    // The module may have been reloaded, or have broken, since the claim was planned.
    if (mayStart && catalog.get(module.name) === module) {
      if (isTracing()) jobs.forEach(beginSpan);
      dispatcher.start(module, jobs.slice(0, claim.slots));
      dispatcher.hold(module, jobs.slice(claim.slots));
    } else {
      for (const job of jobs) this.#release(job);
    }
  }

  #release(claim: JudgedClaim): void {
    this.#fromSlots.add(outcomeOf(claim, { kind: 'unstarted' }));
  }

  #settleAhead(): Promise<void> | undefined {
    if (this.#fromAhead.outcomes.length === 0) return undefined;
    return this.#send(this.#fromAhead, []).then(() => this.wake());
  }

  /** Hands back the jobs that the database says this worker holds, but that it never heard of. */
  async #recount(registration: Registration): Promise<void> {
    registration.epoch++;
    await moveToEpoch(this.#parts.database, registration);
    const held = await jobsHeldBy(this.#parts.database, registration);
    const isKnown = among([...this.#parts.dispatcher.jobs, ...this.unsettled]);
    for (const job of held) if (!isKnown(job)) this.#release({ ...job, policy: jobPolicy(NO_TASK, job.options) });
    this.#mayHaveLostClaims = false;
  }
}
