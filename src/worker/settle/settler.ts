import type { Logger } from 'pino';
import { type Claim, type Outcome, outcomeOf } from '../../job/rules/outcome.ts';
import type { Session } from '../../store/connection/session.ts';
import { type ClaimReply, type ClaimRequest, settleAndClaim } from '../../store/queries/claims/settle-and-claim.ts';
import type { Notice } from '../../store/queries/workers/notices.ts';
import { FailureLog } from '../loops/failure-log.ts';
import { StepLoop } from '../loops/step-loop.ts';
import type { Lease } from '../maintenance/lease.ts';
import { Outbox } from './outbox.ts';
import type { OutcomeEvents } from './outcome-events.ts';

/** In milliseconds: the wait before an outcome that the database has deferred is sent again. */
const DEFERRAL = 200;

export interface SettlerParts {
  database: Session;
  lease: Lease;
  events: OutcomeEvents;
  log: Logger;
  onNotice(notice: Notice): void;
}

/**
 * Holds outcomes until the database has them. Those of jobs that had a slot go with the next claim. Prefetched jobs end
 * in batches large enough to keep a second connection busy, so their outcomes go by themselves.
 */
export class Settler {
  readonly #parts: SettlerParts;
  readonly #wakeExecutor: () => void;
  readonly #fromSlots = new Outbox();
  readonly #prefetched = new Outbox();
  /** Each chains a unique job that another transaction holds. It is as much in doubt as a running job. */
  readonly #deferred = new Set<Outcome>();
  readonly #loop: StepLoop;

  constructor(parts: SettlerParts, wakeExecutor: () => void) {
    this.#parts = parts;
    this.#wakeExecutor = wakeExecutor;
    this.#loop = new StepLoop(() => this.#settlePrefetched(), new FailureLog(parts.log, 'Settling'));
  }

  get unsettled(): Outcome[] {
    return [...this.#fromSlots.outcomes, ...this.#prefetched.outcomes, ...this.#deferred];
  }

  /** Whether any wait for `settleAndClaim`. */
  get hasOutcomes(): boolean {
    return this.#fromSlots.outcomes.length > 0;
  }

  /** It holds more than one statement takes, so no more jobs may be claimed. */
  get isFull(): boolean {
    return this.#fromSlots.full || this.#prefetched.full;
  }

  /** How many slots must stay empty, for deferred outcomes. */
  get reservedSlots(): number {
    return this.#deferred.size;
  }

  add(outcome: Outcome): void {
    this.#fromSlots.add(outcome);
  }

  addPrefetched(outcome: Outcome): void {
    this.#prefetched.add(outcome);
    this.#loop.wake();
  }

  /** Hands jobs back that never reached a child. They spend no attempt. */
  release(claims: Claim[]): void {
    for (const claim of claims) this.add(outcomeOf(claim, { kind: 'unstarted' }));
  }

  settleAndClaim(requests: ClaimRequest[]): Promise<ClaimReply[]> {
    return this.#send(this.#fromSlots, requests);
  }

  close(): Promise<void> {
    return this.#loop.close();
  }

  #settlePrefetched(): Promise<void> | undefined {
    if (this.#prefetched.outcomes.length === 0) return undefined;
    return this.#send(this.#prefetched, []).then(this.#wakeExecutor);
  }

  async #send(outbox: Outbox, requests: ClaimRequest[]): Promise<ClaimReply[]> {
    const { database, lease, events, onNotice } = this.#parts;
    const reply = await outbox.send(async (outcomes) => {
      const answer = await settleAndClaim(database, outcomes, lease.registration, requests);
      const isDeferred = ({ id }: Outcome) => answer.deferred.includes(id);
      for (const outcome of outcomes.filter(isDeferred)) this.#defer(outcome);
      events.onStored(outcomes.filter((outcome) => !isDeferred(outcome)));
      return answer;
    });
    for (const notice of reply.notices) onNotice(notice);
    return reply.claims;
  }

  #defer(outcome: Outcome): void {
    this.#deferred.add(outcome);
    setTimeout(() => {
      this.#deferred.delete(outcome);
      this.add(outcome);
      this.#wakeExecutor();
    }, DEFERRAL).unref();
  }
}
