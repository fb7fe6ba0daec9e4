import type { Outcome } from '../../job/rules/outcome.ts';
import type { Registration } from '../../store/queries/workers/workers.ts';
import { charactersIn } from './outbox.ts';

const GENERATION_OUTCOMES = 5000;
const GENERATION_CHARACTERS = 8 * 1024 * 1024;

/** The outcomes stored since the worker moved to an epoch. The first generation goes back to the worker's start. */
interface Generation {
  since?: { registration: Registration; epoch: number };
  outcomes: Outcome[];
  characters: number;
}

/**
 * The outcomes that the database has acknowledged lately, since a promoted standby may lack them.
 *
 * A standby has every commit up to some point. So one that has the worker's move to an epoch also has every outcome
 * that was stored before that move. This tells whether it can lack any that has been forgotten.
 */
export class RecentOutcomes {
  #current: Generation = { outcomes: [], characters: 0 };
  #generations = [this.#current];

  /** Oldest first. */
  get all(): Outcome[] {
    return this.#generations.flatMap(({ outcomes }) => outcomes);
  }

  get isFull(): boolean {
    return this.#current.outcomes.length >= GENERATION_OUTCOMES || this.#current.characters >= GENERATION_CHARACTERS;
  }

  add(outcomes: Outcome[]): void {
    for (const outcome of outcomes) {
      this.#current.outcomes.push(outcome);
      this.#current.characters += charactersIn(outcome);
    }
  }

  /** Call it before the registration's new epoch is sent to the database. */
  beginGeneration(registration: Registration): void {
    this.#current = { since: { registration, epoch: registration.epoch }, outcomes: [], characters: 0 };
    this.#generations.push(this.#current);
  }

  forgetOldGenerations(): void {
    this.#generations = this.#generations.slice(-2);
  }

  /** Whether it has every outcome that a database which is at `storedEpoch` can lack. */
  reachesBackTo(registration: Registration, storedEpoch: number): boolean {
    const since = this.#generations[0]?.since;
    return since?.registration !== registration || since.epoch <= storedEpoch;
  }
}
