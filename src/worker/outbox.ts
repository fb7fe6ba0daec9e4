import type { Outcome } from '../job/outcome.ts';

/** Roughly the characters that one statement carries. */
const LARGEST_BATCH = 32 * 1024 * 1024;
/** What an outcome counts for besides its result, which also bounds how many there are. */
const OVERHEAD = 8 * 1024;
const FOR_EACH_JOB = 256;

/** Outcomes, kept until the database has them, however long that takes. */
export class Outbox {
  readonly outcomes: Outcome[] = [];
  #size = 0;

  /** It holds more than one statement takes. */
  get full(): boolean {
    return this.#size > LARGEST_BATCH;
  }

  add(outcome: Outcome): void {
    this.outcomes.push(outcome);
    this.#size += sizeOf(outcome);
  }

  /** Gives the oldest outcomes to `store`, and drops them once it has succeeded. Make one call at a time. */
  async send<T>(store: (outcomes: Outcome[]) => Promise<T>): Promise<T> {
    let size = 0;
    let count = 0;
    for (const outcome of this.outcomes) {
      if (size > LARGEST_BATCH) break;
      size += sizeOf(outcome);
      count++;
    }
    const reply = await store(this.outcomes.slice(0, count));
    this.outcomes.splice(0, count);
    this.#size -= size;
    return reply;
  }
}

function sizeOf(outcome: Outcome): number {
  let size = OVERHEAD;
  if (outcome.kind === 'completed') {
    size += outcome.result.length;
    for (const { payload } of outcome.chained ?? []) size += payload.length + FOR_EACH_JOB;
  } else if (outcome.kind === 'suspended') {
    for (const call of outcome.suspension.calls) size += ('job' in call ? call.job.payload.length : 0) + FOR_EACH_JOB;
  }
  return size;
}
