import { nextTurn } from '../../util/clock.ts';
import type { FailureLog } from './failure-log.ts';
import { pause } from './repeat.ts';

const RETRY_DELAY = 100;

/**
 * Takes one step at a time for as long as there is a next one, then sleeps until woken. Each step carries whatever
 * gathered during the last, so batches grow with the load and no timer has to flush them.
 */
export class StepLoop {
  /** Counts the steps taken. */
  steps = 0;
  readonly #nextStep: () => Promise<void> | undefined;
  readonly #failures: FailureLog;
  #state: 'asleep' | 'awake' | 'closed' = 'asleep';
  #running: Promise<void> = Promise.resolve();

  constructor(nextStep: () => Promise<void> | undefined, failures: FailureLog) {
    this.#nextStep = nextStep;
    this.#failures = failures;
  }

  get asleep(): boolean {
    return this.#state === 'asleep';
  }

  wake(): void {
    if (this.#state !== 'asleep') return;
    this.#state = 'awake';
    this.#running = this.#run();
  }

  close(): Promise<void> {
    this.#state = 'closed';
    return this.#running;
  }

  async #run(): Promise<void> {
    for (;;) {
      // Lets the messages that children have already sent be read first, so that one step covers them all.
      await nextTurn();
      if (this.#state === 'closed') return;
      const step = this.#nextStep();
      if (!step) break;
      this.steps++;
      try {
        await step;
        this.#failures.succeeded();
      } catch (error) {
        this.#failures.failed(error);
        await pause(RETRY_DELAY);
      }
    }
    this.#state = 'asleep';
  }
}
