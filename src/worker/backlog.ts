import { now } from '../job/clock.ts';
import type { TaskModule } from '../pool/work.ts';
import type { ClaimReply, ClaimRequest } from '../store/exchange.ts';
import type { Lane, LaneHead } from '../store/lane.ts';

export interface Capacity {
  /** Idle children. */
  slots: number;
  /** How many more jobs of a task may wait in the worker. Nothing, if that task's jobs never may. */
  ahead(module: TaskModule): number | undefined;
}

export interface PlannedClaim extends ClaimRequest {
  module: TaskModule;
}

interface KnownLane {
  head: LaneHead;
  /** A bound on claiming ahead, which drops to nothing at a job that may not wait and then grows back. */
  reach: number;
}

/**
 * What the worker believes is waiting: where each lane begins. A belief may be early, which costs one empty claim.
 * It is late only if a notification was missed, and then only until the next survey.
 */
export class Backlog {
  readonly #lanes = new Map<string, KnownLane>();
  readonly #moduleFor: (task: string) => TaskModule | undefined;
  /** Kept apart until the next plan, so that the reply to a claim in flight cannot overwrite newer news. */
  readonly #news = new Map<string, LaneHead>();

  /** `moduleFor` gives nothing for a task whose module does not load now. */
  constructor(moduleFor: (task: string) => TaskModule | undefined) {
    this.#moduleFor = moduleFor;
  }

  hear(head: LaneHead): void {
    const key = keyOf(head);
    this.#news.set(key, earlier(head, this.#news.get(key)));
  }

  get hasDue(): boolean {
    return this.#bestDue().length > 0;
  }

  firstDueAfter(time: number): number {
    let first = Infinity;
    for (const { head } of this.#current()) {
      if (head.dueAt > time && head.dueAt < first && this.#moduleFor(head.task)) first = head.dueAt;
    }
    return first;
  }

  /** What to claim next: from the lanes of the best priority that are due, oldest first, sharing the idle children. */
  plan({ slots, ahead }: Capacity): PlannedClaim[] {
    const lanes = this.#bestDue().sort((a, b) => compare(a.head, b.head));
    const claims: PlannedClaim[] = [];
    // Claiming ahead for a younger lane would keep the children from ever being idle for an older one.
    let olderNeedsSlot = false;
    for (const [rank, { head, reach }] of lanes.entries()) {
      const module = this.#moduleFor(head.task) as TaskModule;
      const share = Math.floor(slots / lanes.length) + (rank < slots % lanes.length ? 1 : 0);
      const room = ahead(module);
      olderNeedsSlot ||= reach === 0 || room === undefined;
      const extra = olderNeedsSlot ? 0 : Math.min(reach, Math.floor((room ?? 0) / lanes.length));
      if (share + extra > 0)
        claims.push({ head, module, slots: share, ahead: extra, maxAttempts: module.policy.maxAttempts });
    }
    return claims;
  }

  learn(claim: ClaimRequest, { head, blocked }: ClaimReply): void {
    const key = keyOf(claim.head);
    const reach = blocked ? 0 : (this.#lanes.get(key)?.reach ?? 0) * 4 + 8;
    if (head) this.#lanes.set(key, { head, reach });
    else this.#lanes.delete(key);
  }

  #bestDue(): KnownLane[] {
    const time = now();
    // Each `dueAt` is late by the time its news took to arrive. Once one lane is due, so is every older one.
    let dueUpTo = -1;
    for (const { head } of this.#current()) if (head.dueAt <= time && head.runAt > dueUpTo) dueUpTo = head.runAt;
    let best: KnownLane[] = [];
    let priority = Infinity;
    for (const lane of this.#lanes.values()) {
      const { head } = lane;
      if (head.priority > priority || head.runAt > dueUpTo || !this.#moduleFor(head.task)) continue;
      if (head.priority < priority) [best, priority] = [[], head.priority];
      best.push(lane);
    }
    return best;
  }

  #current(): Iterable<KnownLane> {
    for (const [key, head] of this.#news) {
      const known = this.#lanes.get(key);
      this.#lanes.set(key, { head: earlier(head, known?.head), reach: known?.reach ?? Infinity });
    }
    this.#news.clear();
    return this.#lanes.values();
  }
}

function keyOf({ task, queue, priority }: Lane): string {
  return `${task}\n${queue}\n${priority}`;
}

function compare(a: LaneHead, b: LaneHead): number {
  return a.runAt - b.runAt || a.id - b.id;
}

function earlier(head: LaneHead, other: LaneHead | undefined): LaneHead {
  return other && compare(other, head) < 0 ? other : head;
}
