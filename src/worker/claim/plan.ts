// Decides what one statement claims. It is a pure function of what is due and of the worker's capacity.
import { limitsOf } from '../../job/options/limits.ts';
import { isShared } from '../../pool/group-size.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { LaneHead } from '../../store/queries/claims/lane.ts';
import type { ClaimRequest } from '../../store/queries/claims/settle-and-claim.ts';
import { planSeats, type Sharing } from './seats.ts';

/** A plan reads this many queues, and this many lanes of each, or as many as there are idle children if that is more. */
export const LOOKAHEAD = 16;
/** How many lanes of each queue it reads when there are that many queues. */
const CROWDED_LOOKAHEAD = 4;
/** While queues or lanes take turns, one turn prefetches at least this many jobs, if there is room. */
const PREFETCH_TURN = 32;

/** A lane whose first job is due. */
export interface DueLane {
  head: LaneHead;
  module: TaskModule;
  /** The most that one claim may prefetch from it. Zero while the job at its head may not be prefetched. */
  maxPrefetch: number;
  /** How many jobs it is likely to have, going by its last claim. */
  expectedJobs: number;
  /** Up to `most` lanes of its task with later priorities, whose jobs would be the queue's next ones after its own. */
  laterLanes?(most: number): LaneHead[];
}

export interface DueQueue {
  name: string;
  /** Those of its best priority, oldest first. There is at least one. */
  lanes: Iterable<DueLane>;
}

export interface Capacity {
  /** How many slots are free. */
  slots: number;
  /** How many slots a queue's jobs hold now. */
  slotsHeldBy(queue: string): number;
  /** How many jobs of a task are together so quick that no other job is the worse for waiting behind them. */
  quickJobs(module: TaskModule): number;
  /** How many more jobs of a task may wait in the worker. Absent if that task's jobs are never prefetched. */
  prefetchRoom(module: TaskModule): number | undefined;
  /** Asked only when a task with `perChild` has jobs due. */
  sharing(): Sharing;
}

export interface PlannedClaim extends ClaimRequest {
  module: TaskModule;
}

/** A queue that a plan has read, with as many of its lanes as the plan has read. */
interface Candidate {
  held: number;
  lanes: DueLane[];
}

/**
 * Each idle child goes to the queue that holds the fewest slots, or in a tie to the one that comes first in `queues`.
 * The room for prefetching is split evenly. Only the first few queues and lanes are read, however many there are.
 */
export function planClaims(queues: Iterable<DueQueue>, capacity: Capacity): PlannedClaim[] {
  const most = Math.max(capacity.slots, LOOKAHEAD);
  const read: { held: number; lanes: Iterable<DueLane> }[] = [];
  let withoutSlots = 0;
  for (const { name, lanes } of queues) {
    const held = capacity.slotsHeldBy(name);
    read.push({ held, lanes });
    if (held === 0 && ++withoutSlots === most) break;
  }
  const isCrowded = withoutSlots === most;
  const mostLanes = isCrowded ? CROWDED_LOOKAHEAD : most;
  const candidates = read.map(({ held, lanes }) => ({ held, lanes: take(lanes, mostLanes) }));
  const claims = planSlots(candidates, capacity, isCrowded);
  const hasShared = candidates.some(({ lanes }) => lanes.some(({ module }) => isShared(module)));
  return hasShared
    ? withSeats(
        claims,
        candidates.flatMap(({ lanes }) => lanes),
        capacity.sharing(),
      )
    : claims;
}

/** A claim's `slots` are then jobs, of which a task with `perChild` has many to a slot. */
function withSeats(claims: PlannedClaim[], lanes: DueLane[], sharing: Sharing): PlannedClaim[] {
  const byHead = new Map(claims.map((claim) => [claim.head, claim]));
  for (const [lane, jobs] of planSeats(lanes, ({ head }) => byHead.get(head)?.slots ?? 0, sharing))
    if (jobs > 0) byHead.set(lane.head, claimOf(lane, jobs, 0));
  return [...byHead.values()];
}

function planSlots(candidates: Candidate[], capacity: Capacity, isCrowded: boolean): PlannedClaim[] {
  const [only] = candidates;
  if (only && candidates.length === 1) return planQueue(only.lanes, capacity, capacity.slots, 1);

  const slots = isCrowded ? dealInTurns(candidates, capacity) : dealEvenly(candidates, capacity.slots);
  // Prefetched jobs would keep every child busy, so no queue prefetches while another can use only idle children.
  const needingSlots = candidates.filter(({ lanes }) => lanes.some((lane) => roomFor(lane, capacity) === undefined));
  let shareLeft = 1;
  return candidates.flatMap((queue, i) => {
    const turn = isCrowded ? PREFETCH_TURN / (roomFor(queue.lanes[0] as DueLane, capacity) ?? Infinity) : 0;
    const wanted = Math.max(1 / candidates.length, turn);
    const share = needingSlots.some((other) => other !== queue) ? 0 : isCrowded ? Math.min(wanted, shareLeft) : wanted;
    shareLeft -= share;
    return planQueue(queue.lanes, capacity, slots[i] as number, share);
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
  for (const [rank, lane] of lanes.entries()) {
    const { expectedJobs, maxPrefetch } = lane;
    const lanesLeft = lanes.length - rank;
    const own = Math.max(Math.ceil(slotsLeft / lanesLeft), Math.min(slotsLeft, quickJobsIn(lane, capacity)));

    const room = roomFor(lane, capacity);
    // This lane needs an idle child, so later lanes must not prefetch and keep every child busy.
    if (room === undefined) shareLeft = 0;
    const roomLeft = (room ?? 0) * shareLeft;
    const wanted = Math.max(roomLeft / lanesLeft, expectedJobs, lanes.length >= LOOKAHEAD ? PREFETCH_TURN : 0);
    const prefetch = Math.floor(Math.min(wanted, roomLeft, maxPrefetch));

    if (own + prefetch > 0) claims.push(claimOf(lane, own, prefetch));
    slotsLeft -= own;
    if (room) shareLeft -= prefetch / room;
    if (slotsLeft === 0 && shareLeft <= 0) break;
  }
  return claims;
}

function claimOf({ head, module, laterLanes }: DueLane, slots: number, prefetch: number): PlannedClaim {
  const { policy } = module;
  const limits = limitsOf(policy);
  const later = laterLanes?.(slots + prefetch - 1);
  return { head, later, module, slots, prefetch, maxAttempts: policy.maxAttempts, limits };
}

function roomFor({ module, maxPrefetch }: DueLane, capacity: Capacity): number | undefined {
  return maxPrefetch === 0 ? undefined : capacity.prefetchRoom(module);
}

function quickJobsIn({ module, expectedJobs }: DueLane, capacity: Capacity): number {
  return Math.min(expectedJobs, capacity.quickJobs(module));
}

/** Gives each slot to the first of the queues that then hold the fewest. */
function dealEvenly(queues: Candidate[], slots: number): number[] {
  const dealt = queues.map(() => 0);
  for (let level = 0, left = queues.length > 0 ? slots : 0; left > 0; level++)
    for (const [i, { held }] of queues.entries()) {
      if (held > level || left === 0) continue;
      (dealt[i] as number)++;
      left--;
    }
  return dealt;
}

/**
 * For when at least as many queues hold no slot as there are idle children. Each of those gets one slot in its turn,
 * or several for very quick jobs, since each lane in a claim costs as much as many of those do.
 */
function dealInTurns(queues: Candidate[], capacity: Capacity): number[] {
  let left = capacity.slots;
  return queues.map(({ held, lanes }) => {
    const own = held > 0 ? 0 : Math.min(left, Math.max(quickJobsIn(lanes[0] as DueLane, capacity), 1));
    left -= own;
    return own;
  });
}

function take<T>(items: Iterable<T>, most: number): T[] {
  const taken: T[] = [];
  for (const item of items) if (taken.push(item) === most) break;
  return taken;
}
