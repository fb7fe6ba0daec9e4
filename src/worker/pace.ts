import type { TaskModule } from '../pool/work.ts';

/** Of the latest batch. */
const WEIGHT = 0.2;

/** Milliseconds a job. */
export interface Pace {
  mean: number;
  /** The geometric mean, which a rare slow job hardly moves. */
  typical: number;
}

const UNKNOWN: Pace = { mean: Infinity, typical: Infinity };

/** How long each task's jobs have been taking. */
export class Paces {
  readonly #byModule = new WeakMap<TaskModule, Pace>();

  of(module: TaskModule): Pace {
    return this.#byModule.get(module) ?? UNKNOWN;
  }

  observe(module: TaskModule, took: number): void {
    const { mean, typical } = this.#byModule.get(module) ?? { mean: took, typical: took };
    this.#byModule.set(module, { mean: mean + (took - mean) * WEIGHT, typical: typical * (took / typical) ** WEIGHT });
  }
}
