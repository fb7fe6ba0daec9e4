import type { Session } from '../../store/connection/session.ts';
import { type Beat, type Registration, registerWorker, renewLease } from '../../store/queries/workers/workers.ts';
import { Alarm, now } from '../../util/clock.ts';

export interface LeaseListener {
  /** No heartbeat has got through, and another worker may soon reclaim this one's jobs. */
  onDoubt(): void;
  /** Another worker has reclaimed them. */
  onRevoked(): void;
  /** It is in force again after either. */
  onRegained(): void;
  /** The worker has registered anew, or the server has been restarted or replaced. */
  onDatabaseChanged(): void;
}

const BEATS_PER_LEASE = 5;
/** The share of a lease that the worker counts on. The rest is its time to kill what must not overlap a rerun. */
const TRUSTED_SHARE = 0.8;

/** The worker's one lease, which covers every job that it holds. */
export class Lease {
  /** Replaced when the lease has been revoked. */
  registration: Registration | undefined;
  readonly interval: number;
  readonly #session: Session;
  readonly #length: number;
  readonly #listener: LeaseListener;
  readonly #alarm = new Alarm((asOf) => this.#onAlarm(asOf));
  readonly #formerIds: number[] = [];
  #lastBeat: Beat | undefined;
  #lastBeatAt = -Infinity;
  #unbrokenSince: number | undefined;

  constructor(session: Session, length: number, listener: LeaseListener) {
    this.#session = session;
    this.#length = length;
    this.#listener = listener;
    this.interval = length / BEATS_PER_LEASE;
  }

  /** How many workers were alive at the last heartbeat. */
  get fleetSize(): number {
    return this.#lastBeat?.fleetSize ?? 1;
  }

  get isLongest(): boolean {
    return this.#lastBeat?.hasLongestLease ?? false;
  }

  get held(): boolean {
    return this.registration !== undefined && now() < this.#heldUntil;
  }

  /** How long heartbeats have succeeded without a break. Until that is a lease, the silence of others proves nothing. */
  get unbrokenFor(): number {
    return this.#unbrokenSince === undefined || this.#overdue ? 0 : now() - this.#unbrokenSince;
  }

  async beat(): Promise<void> {
    // Counted from before the statement, so never later than the database counts from.
    const sentAt = now();
    try {
      const renewed = this.registration && (await renewLease(this.#session, this.registration));
      if (this.registration && !renewed) {
        this.#formerIds.push(this.registration.id);
        this.registration = undefined;
        this.#listener.onRevoked();
      }
      const wasHeld = this.held;
      const beat = renewed ?? (await this.#register());
      if (this.#lastBeat && (!renewed || beat.server !== this.#lastBeat.server)) this.#listener.onDatabaseChanged();
      this.#lastBeat = beat;
      if (this.#unbrokenSince === undefined || this.#overdue) this.#unbrokenSince = now();
      this.#lastBeatAt = sentAt;
      this.#alarm.ringBy(this.#heldUntil);
      if (!wasHeld) this.#listener.onRegained();
    } catch (error) {
      this.#unbrokenSince = undefined;
      throw error;
    }
  }

  close(): void {
    this.#alarm.stop();
  }

  async #register(): Promise<Beat> {
    const registered = await registerWorker(this.#session, this.#length, this.#formerIds);
    this.registration = registered;
    return registered;
  }

  get #heldUntil(): number {
    return this.#lastBeatAt + this.#length * TRUSTED_SHARE;
  }

  /** A heartbeat that is very late is a break too: the database may have been frozen for everyone. */
  get #overdue(): boolean {
    return now() - this.#lastBeatAt > this.#length * 0.6;
  }

  #onAlarm(asOf: number): void {
    if (asOf < this.#heldUntil) this.#alarm.ringBy(this.#heldUntil);
    else this.#listener.onDoubt();
  }
}
