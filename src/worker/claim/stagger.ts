import type { Session } from '../../store/connection/session.ts';
import type { LaneHead } from '../../store/queries/claims/lane.ts';
import type { ClaimReply } from '../../store/queries/claims/settle-and-claim.ts';
import { announceTaken, type Notice } from '../../store/queries/workers/notices.ts';
import { Alarm, now } from '../../util/clock.ts';

// All times are in milliseconds.

/** With fewer workers, their empty claims cost no more than telling them would. */
const SMALLEST_FLEET = 3;
/** Long enough for another worker to claim a job and say so. */
const SHORTEST_WAIT = 15;
const SPREAD_PER_WORKER = 6;
const LONGEST_WAIT = 250;
/** A worker that claims more often than this is past a trickle. Each wait of the others then covers many jobs. */
const ANNOUNCE_INTERVAL = 10;
/** Well within the 8,000 bytes of a notification. */
const MOST_IDS = 100;

/**
 * Keeps a fleet's idle workers from all claiming each new job. One whose last claim found a job claims at once. The
 * others wait for a short, random time, and do not claim at all if they hear meanwhile that the job has been taken.
 */
export class Stagger {
  readonly #database: Session;
  readonly #fleetSize: () => number;
  readonly #deliver: (notice: Notice) => void;
  /** By job id. */
  readonly #waiting = new Map<number, LaneHead>();
  readonly #alarm = new Alarm(() => this.#deliverWaiting());
  /** How many claims in a row have found nothing. The wait grows with it, and so suits a slow or distant database. */
  #emptyClaims = 0;
  #announcedAt = -Infinity;

  constructor(database: Session, fleetSize: () => number, deliver: (notice: Notice) => void) {
    this.#database = database;
    this.#fleetSize = fleetSize;
    this.#deliver = deliver;
  }

  /** For a notification, which every worker gets at the same moment. */
  onBroadcast(notice: Notice): void {
    if (notice.kind === 'taken') {
      for (const id of notice.ids) this.#waiting.delete(id);
      if (this.#waiting.size === 0) this.#alarm.stop();
    } else if (notice.kind === 'lane' && this.#mustWait(notice.head)) {
      if (this.#waiting.size === 0) this.#alarm.ringBy(now() + this.#randomWait());
      this.#waiting.set(notice.head.id, notice.head);
    } else {
      this.#deliver(notice);
    }
  }

  onClaimed(replies: ClaimReply[]): void {
    if (replies.length === 0) return;
    this.#emptyClaims = replies.some(({ jobs }) => jobs.length > 0) ? 0 : this.#emptyClaims + 1;
    if (this.#fleetSize() < SMALLEST_FLEET || now() - this.#announcedAt < ANNOUNCE_INTERVAL) return;
    // A notice may stand for many jobs, so it is called off only once its lane is empty.
    const ids = replies.flatMap(({ head, jobs }) => (head ? [] : jobs.map(({ id }) => Number(id))));
    if (ids.length === 0) return;
    this.#announcedAt = now();
    // If this fails, the others each make one empty claim.
    announceTaken(this.#database, ids.slice(0, MOST_IDS)).catch(() => {});
  }

  close(): void {
    this.#alarm.stop();
  }

  #mustWait({ id, dueAt }: LaneHead): boolean {
    return this.#emptyClaims > 0 && this.#fleetSize() >= SMALLEST_FLEET && dueAt <= now() && !this.#waiting.has(id);
  }

  #randomWait(): number {
    const longest = Math.min((SHORTEST_WAIT + this.#fleetSize() * SPREAD_PER_WORKER) * this.#emptyClaims, LONGEST_WAIT);
    const shortest = Math.min(SHORTEST_WAIT * this.#emptyClaims, longest / 2);
    return shortest + Math.random() * (longest - shortest);
  }

  #deliverWaiting(): void {
    for (const head of this.#waiting.values()) this.#deliver({ kind: 'lane', head });
    this.#waiting.clear();
  }
}
