import type { TaskModule } from '../../pool/types.ts';
import { byPosition, type Lane, type LaneHead } from '../../store/queries/claims/lane.ts';
import type { ClaimReply, ClaimRequest } from '../../store/queries/claims/settle-and-claim.ts';
import { now } from '../../util/clock.ts';
import type { DueLane, DueQueue } from './plan.ts';

/** For how many queues it is remembered when they were last served. */
const MOST_QUEUES = 10_000;
/** In milliseconds. A task at its limit is tried again this soon, in case a notice was missed or the limit changed. */
const LONGEST_STALL = 1000;
/** A lane that still has jobs after a claim is expected to have this many times as many as that claim took. */
const EXPECTED_FACTOR = 8;
/** It bounds how far one lane's jobs can overtake another's. */
const MOST_EXPECTED = 128;

type KnownLane = Omit<DueLane, 'module'>;

/**
 * What the worker believes is waiting: where each lane begins. A belief may be early, which costs one empty claim.
 * It is late only if a notification was missed, and then only until the next poll.
 */
export class Backlog {
  readonly #lanes = new Map<string, KnownLane>();
  readonly #moduleFor: (task: string) => TaskModule | undefined;
  /** By task: its limit lets nothing be claimed before this time. */
  readonly #stalls = new Map<string, number>();
  /** These two are applied before the next plan, so that the reply to a claim in flight cannot overwrite them. */
  readonly #newHeads = new Map<string, LaneHead>();
  readonly #freedTasks = new Set<string>();
  /** By queue: the number of the last claim that gave it a job. */
  readonly #lastServed = new Map<string, number>();
  #claims = 0;

  /** `moduleFor` gives nothing for a task whose module does not load now. */
  constructor(moduleFor: (task: string) => TaskModule | undefined) {
    this.#moduleFor = moduleFor;
  }

  /** A job waits at this place in its lane. */
  add(head: LaneHead): void {
    const key = keyOf(head);
    this.#newHeads.set(key, earlier(head, this.#newHeads.get(key)));
  }

  /** A task that was at its concurrency limit may have a slot again. */
  free(task: string): void {
    this.#freedTasks.add(task);
  }

  /** Takes in what a claim has found in its lane. */
  update(claim: ClaimRequest, { head, blocked, stall, jobs }: ClaimReply): void {
    const key = keyOf(claim.head);
    // It drops to nothing at a job that may not be prefetched, and then grows back.
    const maxPrefetch = blocked ? 0 : (this.#lanes.get(key)?.maxPrefetch ?? 0) * 4 + 8;
    const expectedJobs = Math.min(jobs.length * EXPECTED_FACTOR, MOST_EXPECTED);
    if (head) this.#lanes.set(key, { head, maxPrefetch, expectedJobs });
    else this.#lanes.delete(key);
    if (stall !== undefined) this.#stalls.set(claim.head.task, now() + Math.min(stall, LONGEST_STALL));
    if (jobs.length > 0) this.#lastServed.set(claim.head.queue, ++this.#claims);
    if (this.#lastServed.size > MOST_QUEUES) this.#lastServed.clear();
  }

  /** The queues that have a job to claim now, with the one that has waited longest for a claim first. */
  dueQueues(): DueQueue[] {
    const time = now();
    // Each `dueAt` is late by the time that its notice took to arrive. Once one lane is due, so is every older one.
    let dueUpTo = -1;
    for (const { head } of this.#currentLanes()) if (head.dueAt <= time && head.runAt > dueUpTo) dueUpTo = head.runAt;
    const due = new Map<string, DueQueue>();
    for (const { head, maxPrefetch, expectedJobs } of this.#lanes.values()) {
      const best = due.get(head.queue)?.lanes;
      const priority = best?.[0]?.head.priority ?? Infinity;
      if (head.priority > priority || head.runAt > dueUpTo || this.#stalledUntil(head) > time) continue;
      const module = this.#moduleFor(head.task);
      if (!module) continue;
      const lane = { head, module, maxPrefetch, expectedJobs };
      if (head.priority < priority) due.set(head.queue, { name: head.queue, lanes: [lane] });
      else best?.push(lane);
    }
    const lastServed = ({ name }: DueQueue) => this.#lastServed.get(name) ?? 0;
    return [...due.values()].sort((a, b) => lastServed(a) - lastServed(b));
  }

  firstDueAfter(time: number): number {
    let first = Infinity;
    for (const { head } of this.#currentLanes()) {
      const dueAt = Math.max(head.dueAt, this.#stalledUntil(head));
      if (dueAt > time && dueAt < first && this.#moduleFor(head.task)) first = dueAt;
    }
    return first;
  }

  #stalledUntil({ task }: Lane): number {
    return this.#stalls.get(task) ?? 0;
  }

  #currentLanes(): Iterable<KnownLane> {
    for (const [key, head] of this.#newHeads) {
      const { head: known, maxPrefetch = Infinity, expectedJobs = 0 } = this.#lanes.get(key) ?? {};
      this.#lanes.set(key, { head: earlier(head, known), maxPrefetch, expectedJobs });
    }
    this.#newHeads.clear();
    for (const task of this.#freedTasks) this.#stalls.delete(task);
    this.#freedTasks.clear();
    return this.#lanes.values();
  }
}

function keyOf({ task, queue, priority }: Lane): string {
  return `${task}\n${queue}\n${priority}`;
}

function earlier(head: LaneHead, other: LaneHead | undefined): LaneHead {
  return other && byPosition(other, head) < 0 ? other : head;
}
