import { now } from '../job/clock.ts';
import { limitsOf } from '../job/limits.ts';
import type { TaskModule } from '../pool/work.ts';
import type { ClaimReply, ClaimRequest } from '../store/exchange.ts';
import type { Lane, LaneHead } from '../store/lane.ts';

export interface Capacity {
  /** Idle children. */
  slots: number;
  /** How many slots a queue's jobs hold. */
  running(queue: string): number;
  /** How many more jobs of a task may wait in the worker. Nothing, if that task's jobs never may. */
  ahead(module: TaskModule): number | undefined;
}

export interface PlannedClaim extends ClaimRequest {
  module: TaskModule;
}

/** How many queues' turns are remembered. */
const MOST_QUEUES = 10_000;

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
  /** By task: its limit lets nothing be claimed before this time. */
  readonly #stalls = new Map<string, number>();
  readonly #freed = new Set<string>();
  /** When each queue last had a job claimed. */
  readonly #turns = new Map<string, number>();
  #lastTurn = 0;

  /** `moduleFor` gives nothing for a task whose module does not load now. */
  constructor(moduleFor: (task: string) => TaskModule | undefined) {
    this.#moduleFor = moduleFor;
  }

  hear(head: LaneHead): void {
    const key = keyOf(head);
    this.#news.set(key, earlier(head, this.#news.get(key)));
  }

  /** A task that was at its concurrency limit may have a slot again. */
  free(task: string): void {
    this.#freed.add(task);
  }

  get hasDue(): boolean {
    return this.#dueByQueue().size > 0;
  }

  firstDueAfter(time: number): number {
    let first = Infinity;
    for (const { head } of this.#current()) {
      const dueAt = Math.max(head.dueAt, this.#stalledUntil(head));
      if (dueAt > time && dueAt < first && this.#moduleFor(head.task)) first = dueAt;
    }
    return first;
  }

  /**
   * What to claim next. Each idle child goes to the queue that has the fewest, or has waited longest. Within one, the lanes of the
   * best priority that are due share them, oldest first.
   */
  plan({ slots, running, ahead }: Capacity): PlannedClaim[] {
    const queues = [...this.#dueByQueue()].sort(([a], [b]) => (this.#turns.get(a) ?? 0) - (this.#turns.get(b) ?? 0));
    const laneCount = queues.reduce((count, [, lanes]) => count + lanes.length, 0);
    const roomOf = ({ head, reach }: KnownLane) =>
      reach === 0 ? undefined : ahead(this.#moduleFor(head.task) as TaskModule);
    const needingSlots = queues.filter(([, lanes]) => lanes.some((lane) => roomOf(lane) === undefined));
    const shares =
      queues.length > 1
        ? level(
            slots,
            queues.map(([queue]) => running(queue)),
          )
        : [slots];
    const claims: PlannedClaim[] = [];
    for (const [turn, [queue, lanes]] of queues.entries()) {
      const queueSlots = shares[turn] as number;
      // Claiming ahead would keep the children from ever being idle for another queue, or for an older lane.
      let otherNeedsSlot = needingSlots.some(([other]) => other !== queue);
      for (const [rank, lane] of lanes.sort((a, b) => compare(a.head, b.head)).entries()) {
        const module = this.#moduleFor(lane.head.task) as TaskModule;
        const { policy } = module;
        const share = shareOf(queueSlots, lanes.length, rank);
        const room = roomOf(lane);
        otherNeedsSlot ||= room === undefined;
        const extra = otherNeedsSlot ? 0 : Math.min(lane.reach, Math.floor((room ?? 0) / laneCount));
        if (share + extra === 0) continue;
        claims.push({
          head: lane.head,
          module,
          slots: share,
          ahead: extra,
          maxAttempts: policy.maxAttempts,
          limits: limitsOf(policy),
        });
      }
    }
    return claims;
  }

  learn(claim: ClaimRequest, { head, blocked, stall, jobs }: ClaimReply): void {
    const key = keyOf(claim.head);
    const reach = blocked ? 0 : (this.#lanes.get(key)?.reach ?? 0) * 4 + 8;
    if (head) this.#lanes.set(key, { head, reach });
    else this.#lanes.delete(key);
    if (stall !== undefined) this.#stalls.set(claim.head.task, now() + stall);
    if (jobs.length > 0) this.#turns.set(claim.head.queue, ++this.#lastTurn);
    if (this.#turns.size > MOST_QUEUES) this.#turns.clear();
  }

  /** For each queue, the due lanes of its best priority. */
  #dueByQueue(): Map<string, KnownLane[]> {
    const time = now();
    // Each `dueAt` is late by the time its news took to arrive. Once one lane is due, so is every older one.
    let dueUpTo = -1;
    for (const { head } of this.#current()) if (head.dueAt <= time && head.runAt > dueUpTo) dueUpTo = head.runAt;
    const due = new Map<string, KnownLane[]>();
    for (const lane of this.#lanes.values()) {
      const { head } = lane;
      const best = due.get(head.queue);
      const priority = best?.[0]?.head.priority ?? Infinity;
      if (
        head.priority > priority ||
        head.runAt > dueUpTo ||
        this.#stalledUntil(head) > time ||
        !this.#moduleFor(head.task)
      )
        continue;
      if (head.priority < priority) due.set(head.queue, [lane]);
      else best?.push(lane);
    }
    return due;
  }

  #stalledUntil({ task }: Lane): number {
    return this.#stalls.get(task) ?? 0;
  }

  #current(): Iterable<KnownLane> {
    for (const [key, head] of this.#news) {
      const known = this.#lanes.get(key);
      this.#lanes.set(key, {
        head: earlier(head, known?.head),
        reach: known?.reach ?? Infinity,
      });
    }
    this.#news.clear();
    for (const task of this.#freed) this.#stalls.delete(task);
    this.#freed.clear();
    return this.#lanes.values();
  }
}

/** Deals out slots, each to the first of those that hold the fewest. */
function level(slots: number, held: number[]): number[] {
  const totals = [...held];
  for (let left = slots; left > 0; left--) (totals[totals.indexOf(Math.min(...totals))] as number)++;
  return totals.map((total, i) => total - (held[i] as number));
}

function shareOf(slots: number, sharers: number, rank: number): number {
  return Math.floor(slots / sharers) + (rank < slots % sharers ? 1 : 0);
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
