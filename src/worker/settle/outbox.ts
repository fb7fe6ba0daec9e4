import { describeFailure } from '../../job/errors/capture.ts';
import { messageOf, ResultError } from '../../job/errors/classes.ts';
import { type Outcome, outcomeOf } from '../../job/rules/outcome.ts';
import { sqlStateOf } from '../../store/connection/session.ts';

/** Roughly the characters that one statement carries. */
const LARGEST_BATCH = 32 * 1024 * 1024;
/** What an outcome counts for besides its result, which also bounds how many there are. */
const OVERHEAD = 8 * 1024;
const OVERHEAD_PER_FOLLOW_UP = 256;

/** Outcomes, kept until the database has them, however long that takes. */
export class Outbox {
  readonly outcomes: Outcome[] = [];
  #size = 0;
  /** How many of the oldest go one at a time, because the database has refused something among them. */
  #toSendSingly = 0;

  /** It holds more than one statement takes. */
  get full(): boolean {
    return this.#size > LARGEST_BATCH || this.#toSendSingly > 0;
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
      if (size > LARGEST_BATCH || (count > 0 && this.#toSendSingly > 0)) break;
      size += sizeOf(outcome);
      count++;
    }
    const reply = await store(this.outcomes.slice(0, count)).catch((error) => {
      // Bad data, or data past a limit: trying again cannot help, and must not hold up the other jobs.
      if (/^(22|54)/.test(sqlStateOf(error) ?? '')) this.#isolate(count, error);
      throw error;
    });
    this.#toSendSingly = Math.max(this.#toSendSingly - count, 0);
    this.outcomes.splice(0, count);
    this.#size -= size;
    return reply;
  }

  #isolate(count: number, error: unknown): void {
    const [refused] = this.outcomes;
    if (this.#toSendSingly > 0 && refused && refused.kind !== 'unstarted') {
      const record = describeFailure(ResultError.name, `Its outcome could not be stored. ${messageOf(error)}`);
      const failed = outcomeOf(refused, { kind: 'failed', failure: { cause: 'bad-result', error: record } });
      this.outcomes[0] = failed;
      this.#size += sizeOf(failed) - sizeOf(refused);
    }
    this.#toSendSingly ||= count;
  }
}

function sizeOf(outcome: Outcome): number {
  return OVERHEAD + charactersIn(outcome);
}

/** Roughly the length of the text that an outcome carries. */
export function charactersIn(outcome: Outcome): number {
  let size = outcome.output?.length ?? 0;
  if (outcome.kind === 'completed') {
    size += outcome.result.length;
    for (const { payload } of outcome.chained ?? []) size += payload.length + OVERHEAD_PER_FOLLOW_UP;
  } else if (outcome.kind === 'suspended') {
    for (const call of outcome.suspension.calls)
      size += ('job' in call ? call.job.payload.length : 0) + OVERHEAD_PER_FOLLOW_UP;
  }
  return size;
}
