// Decides what one statement claims. It is a pure function of what is due and of the worker's capacity.
import { limitsOf } from '../../job/options/limits.ts';
import type { TaskModule } from '../../pool/types.ts';
import { byPosition, type LaneHead } from '../../store/queries/claims/lane.ts';
import type { ClaimRequest } from '../../store/queries/claims/settle-and-claim.ts';

/** A lane whose first job is due. */
export interface DueLane {
  head: LaneHead;
  module: TaskModule;
  /** The most that one claim may prefetch from it. Zero while the job at its head may not be prefetched. */
  maxPrefetch: number;
  /** How many jobs it is likely to have, going by its last claim. */
  expectedJobs: number;
}

export interface DueQueue {
  name: string;
  /** Those of its best priority. */
  lanes: DueLane[];
}

export interface Capacity {
  /** How many children are idle. */
  slots: number;
  /** How many slots a queue's jobs hold now. */
  slotsHeldBy(queue: string): number;
  /** How many jobs of a task are together so quick that no other job is the worse for waiting behind them. */
  quickJobs(module: TaskModule): number;
  /** How many more jobs of a task may wait in the worker. Absent if that task's jobs are never prefetched. */
  prefetchRoom(module: TaskModule): number | undefined;
}

export interface PlannedClaim extends ClaimRequest {
  module: TaskModule;
}

/**
 * Each idle child goes to the queue that holds the fewest slots, or in a tie to the one that comes first in `queues`.
 * The room for prefetching is split evenly.
 */
export function planClaims(queues: DueQueue[], capacity: Capacity): PlannedClaim[] {
  const [only] = queues;
  if (only && queues.length === 1) return planQueue(only.lanes, capacity, capacity.slots, 1);
  const held = queues.map(({ name }) => capacity.slotsHeldBy(name));
  const slots = dealSlots(capacity.slots, held);
  // Prefetched jobs would keep every child busy, so no queue prefetches while another can use only idle children.
  const needingSlots = queues.filter(({ lanes }) => lanes.some((lane) => roomFor(lane, capacity) === undefined));
  return queues.flatMap((queue, i) => {
    const prefetchShare = needingSlots.some((other) => other !== queue) ? 0 : 1 / queues.length;
    return planQueue(queue.lanes, capacity, slots[i] as number, prefetchShare);
  });
}

/**
 * Deals out one queue's slots, and its share of the room for prefetching, to its lanes, oldest first. Each lane in a
 * claim costs as much as many quick jobs do. So a long lane of those takes more than an even share, and the next claim
 * goes to the others.
 */
function planQueue(lanes: DueLane[], capacity: Capacity, slots: number, prefetchShare: number): PlannedClaim[] {
  const claims: PlannedClaim[] = [];
  let [slotsLeft, shareLeft] = [slots, prefetchShare];
  for (const [rank, lane] of lanes.toSorted((a, b) => byPosition(a.head, b.head)).entries()) {
    const { head, module, expectedJobs, maxPrefetch } = lane;
    const lanesLeft = lanes.length - rank;
    const quick = Math.min(slotsLeft, expectedJobs, capacity.quickJobs(module));
    const own = Math.max(Math.ceil(slotsLeft / lanesLeft), quick);

    const room = roomFor(lane, capacity);
    // This lane needs an idle child, so later lanes must not prefetch and keep every child busy.
    if (room === undefined) shareLeft = 0;
    const roomLeft = (room ?? 0) * shareLeft;
    const prefetch = Math.floor(Math.min(Math.max(roomLeft / lanesLeft, expectedJobs), roomLeft, maxPrefetch));

    if (own + prefetch > 0) {
      const { policy } = module;
      claims.push({ head, module, slots: own, prefetch, maxAttempts: policy.maxAttempts, limits: limitsOf(policy) });
    }
    slotsLeft -= own;
    if (room) shareLeft -= prefetch / room;
    if (slotsLeft === 0 && shareLeft <= 0) break;
  }
  return claims;
}

function roomFor({ module, maxPrefetch }: DueLane, capacity: Capacity): number | undefined {
  return maxPrefetch === 0 ? undefined : capacity.prefetchRoom(module);
}

/** Gives each slot in turn to the first of those that then hold the fewest. */
function dealSlots(slots: number, held: number[]): number[] {
  const totals = [...held];
  for (let left = totals.length > 0 ? slots : 0; left > 0; left--)
    (totals[totals.indexOf(Math.min(...totals))] as number)++;
  return totals.map((total, i) => total - (held[i] as number));
}
