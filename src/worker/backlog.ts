import { now } from '../job/clock.ts';
import { limitsOf } from '../job/limits.ts';
import type { TaskModule } from '../pool/work.ts';
import { byPosition, type Lane, type LaneHead } from '../store/lane.ts';
import type { ClaimReply, ClaimRequest } from '../store/settle-and-claim.ts';

export interface Capacity {
  /** Idle children. */
  slots: number;
  /** How many slots a queue's jobs hold. */
  running(queue: string): number;
  /** How many jobs of a task are so quick together that no other job is the worse for waiting. */
  quick(module: TaskModule): number;
  /** How many more jobs of a task may wait in the worker. Nothing, if that task's jobs never may. */
  ahead(module: TaskModule): number | undefined;
}

export interface PlannedClaim extends ClaimRequest {
  module: TaskModule;
}

/** How many queues' turns are remembered. */
const MOST_QUEUES = 10_000;
/** In milliseconds. A task at its limit is tried again this soon, in case a notice was missed or the limit changed. */
const LONGEST_STALL = 1000;
const DEEPER = 8;
/** It bounds how far one lane's jobs can overtake another's. */
const DEEPEST = 128;

interface KnownLane {
  head: LaneHead;
  /** A bound on claiming ahead, which drops to nothing at a job that may not wait and then grows back. */
  reach: number;
  /** How many jobs it is likely to have, going by its last claim. */
  depth: number;
}

/**
 * What the worker believes is waiting: where each lane begins. A belief may be early, which costs one empty claim.
 * It is late only if a notification was missed, and then only until the next poll.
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
   * What to claim next. Each idle child goes to the queue that has the fewest, or has waited longest. Within one, the
   * lanes of the best priority that are due share them, oldest first.
   */
  plan(capacity: Capacity): PlannedClaim[] {
    const queues = [...this.#dueByQueue()].sort(([a], [b]) => (this.#turns.get(a) ?? 0) - (this.#turns.get(b) ?? 0));
    if (queues.length === 1) return queues.flatMap(([, lanes]) => this.#share(lanes, capacity, capacity.slots, 1));
    const slots = level(
      capacity.slots,
      queues.map(([queue]) => capacity.running(queue)),
    );
    // Claiming ahead would keep the children from ever being idle for another queue.
    const needingSlots = queues.filter(([, lanes]) =>
      lanes.some((lane) => this.#roomFor(lane, capacity) === undefined),
    );
    return queues.flatMap(([queue, lanes], turn) => {
      const part = needingSlots.some(([other]) => other !== queue) ? 0 : 1 / queues.length;
      return this.#share(lanes, capacity, slots[turn] as number, part);
    });
  }

  /**
   * Deals out one queue's slots, and its part of the room for claiming ahead. Each lane in a claim costs as much as
   * many quick jobs do, so a deep lane of those takes more than an even share, and the next claim goes to the others.
   */
  #share(lanes: KnownLane[], capacity: Capacity, slots: number, part: number): PlannedClaim[] {
    const claims: PlannedClaim[] = [];
    for (const [rank, lane] of lanes.sort((a, b) => byPosition(a.head, b.head)).entries()) {
      const { head, depth, reach } = lane;
      const module = this.#moduleFor(head.task) as TaskModule;
      const sharers = lanes.length - rank;
      const share = Math.max(Math.ceil(slots / sharers), Math.min(slots, depth, capacity.quick(module)));
      const room = this.#roomFor(lane, capacity);
      // Nor may a younger lane keep them from being idle for this one.
      if (room === undefined) part = 0;
      const left = (room ?? 0) * part;
      const ahead = Math.floor(Math.min(Math.max(left / sharers, depth), left, reach));
      if (share + ahead > 0) {
        const { policy } = module;
        claims.push({
          head,
          module,
          slots: share,
          prefetch: ahead,
          maxAttempts: policy.maxAttempts,
          limits: limitsOf(policy),
        });
      }
      slots -= share;
      if (room) part -= ahead / room;
      if (slots === 0 && part <= 0) break;
    }
    return claims;
  }

  #roomFor({ head, reach }: KnownLane, capacity: Capacity): number | undefined {
    return reach === 0 ? undefined : capacity.ahead(this.#moduleFor(head.task) as TaskModule);
  }

  learn(claim: ClaimRequest, { head, blocked, stall, jobs }: ClaimReply): void {
    const key = keyOf(claim.head);
    const reach = blocked ? 0 : (this.#lanes.get(key)?.reach ?? 0) * 4 + 8;
    if (head) this.#lanes.set(key, { head, reach, depth: Math.min(jobs.length * DEEPER, DEEPEST) });
    else this.#lanes.delete(key);
    if (stall !== undefined) this.#stalls.set(claim.head.task, now() + Math.min(stall, LONGEST_STALL));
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
        depth: known?.depth ?? 0,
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

function keyOf({ task, queue, priority }: Lane): string {
  return `${task}\n${queue}\n${priority}`;
}

function earlier(head: LaneHead, other: LaneHead | undefined): LaneHead {
  return other && byPosition(other, head) < 0 ? other : head;
}
