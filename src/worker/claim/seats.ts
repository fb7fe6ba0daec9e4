// The part of a plan that is about tasks with `perChild`. A seat is the room for one more job in a shared child.
import type { SharedSlot } from '../../pool/pool.ts';
import type { TaskModule } from '../../pool/types.ts';
import type { DueLane } from './plan.ts';

/** For one lane in one claim, so that no statement holds up the outcomes behind it for long. It fills any one child. */
const MOST_JOBS = 10_000;

export interface Sharing {
  /** How many of the next jobs in this task's queue may share a child. */
  groupSize(module: TaskModule, queue: string): number;
  /** The slots whose children are shared now. */
  slots: SharedSlot[];
  /** The most seats that may be filled. */
  mostSeats: number;
  slotsOfQueue(queue: string): number;
  slotsOfTask(module: TaskModule): number;
}

/**
 * Says how many jobs to claim from each lane of a task with `perChild`: a group for each free slot that the lane has
 * been `dealt`, and an even share of its task's open seats. `lanes` are oldest first within each queue.
 *
 * A shared child that is always refilled never gives up its slot. So while a lane that is owed a slot finds none, the
 * task's emptiest child gets no more jobs.
 */
export function planSeats(lanes: DueLane[], dealt: (lane: DueLane) => number, sharing: Sharing): Map<DueLane, number> {
  const sizeOf = ({ module, head }: DueLane) => sharing.groupSize(module, head.queue);
  const slotsOf = (lane: DueLane) =>
    sharing.slots.filter(({ module, groupSize }) => module === lane.module && groupSize === sizeOf(lane));
  const starved = lanes.filter((lane) => dealt(lane) === 0 && !slotsOf(lane).some(({ seats }) => seats > 0));
  const isOwed = (other: DueLane, by: DueLane) =>
    other.head.queue === by.head.queue
      ? lanes.indexOf(other) < lanes.indexOf(by) &&
        isBehind(sharing.slotsOfTask(other.module), sharing.slotsOfTask(by.module))
      : isBehind(sharing.slotsOfQueue(other.head.queue), sharing.slotsOfQueue(by.head.queue));

  const planned = new Map<DueLane, number>();
  let seatsLeft = sharing.mostSeats;
  for (const lane of lanes) {
    if (planned.has(lane) || sizeOf(lane) === 1) continue;
    const isAlike = (other: DueLane) => other.module === lane.module && sizeOf(other) === sizeOf(lane);
    const alike = lanes.filter(isAlike);
    const seats = slotsOf(lane).map((slot) => slot.seats);
    const yields = starved.some((other) => !isAlike(other) && isOwed(other, lane));
    let open = Math.min(seats.reduce((sum, count) => sum + count, 0) - (yields ? Math.max(0, ...seats) : 0), seatsLeft);
    seatsLeft -= open;
    for (const [rank, each] of alike.entries()) {
      const share = Math.ceil(open / (alike.length - rank));
      open -= share;
      planned.set(each, Math.min(share + dealt(each) * sizeOf(lane), MOST_JOBS));
    }
  }
  return planned;
}

/** A lead of one slot is left alone, since giving that up would only turn it round. */
function isBehind(slots: number, otherSlots: number): boolean {
  return slots === 0 || slots + 1 < otherSlots;
}
