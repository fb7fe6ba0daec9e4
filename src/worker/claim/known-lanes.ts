// What a worker remembers of lanes and queues, and the orders in which it keeps them.
import { byPosition, type Lane, type LaneHead } from '../../store/queries/claims/lane.ts';
import type { SortedSet } from '../../util/sorted-set.ts';
import type { DueLane } from './plan.ts';

export interface KnownLane extends Omit<DueLane, 'module'> {
  /** Unique, to break ties in every order. */
  readonly serial: number;
  readonly queue: KnownQueue;
  /** It is `stalled` while set aside because its task can start nothing, and `empty` while it has no known job. */
  state: 'due' | 'delayed' | 'stalled' | 'empty';
}

export interface KnownQueue {
  readonly name: string;
  /** By `laneKey`. */
  readonly lanes: Map<string, KnownLane>;
  readonly due: SortedSet<KnownLane>;
  turn: Turn;
}

/** A queue's place in the line for claims. */
export interface Turn {
  /** The number of the claim that last gave the queue a job. */
  readonly claim: number;
  readonly serial: number;
}

/** What tells a lane from the others in its queue. */
export function laneKey({ task, priority }: Lane): string {
  return `${task}\n${priority}`;
}

/** The order in which a queue's jobs are claimed. It holds between lanes, and between two heads of one lane. */
export function inClaimOrder(a: LaneHead, b: LaneHead): number {
  return a.priority - b.priority || byPosition(a, b);
}

export function byTurn({ turn: a }: { turn: Turn }, { turn: b }: { turn: Turn }): number {
  return a.claim - b.claim || a.serial - b.serial;
}

export function lanesBy(compare: (a: LaneHead, b: LaneHead) => number): (a: KnownLane, b: KnownLane) => number {
  return (a, b) => compare(a.head, b.head) || a.serial - b.serial;
}

/** The heads of up to `most` due lanes of this one's task that follow it, before any priority that another task has. */
export function lanesAfter(first: KnownLane, most: number): LaneHead[] {
  const heads: LaneHead[] = [];
  for (const lane of first.queue.due) {
    const { task, priority } = lane.head;
    if (task !== first.head.task) return heads.filter((head) => head.priority < priority);
    if (heads.length >= most) break;
    if (priority > first.head.priority) heads.push(lane.head);
  }
  return heads;
}
