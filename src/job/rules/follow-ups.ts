import { UsageError } from '../errors/classes.ts';
import { encodePayload } from '../json/parse.ts';
import { encodeEnvelope, type NewJob } from '../options/new-job.ts';

/** What one commit may carry on behalf of one job. */
export const MOST_CHAINED = 100_000;
export const LARGEST_CHAIN = 64 * 1024 * 1024;

/** A job that another enqueues. */
export interface ChainedJob extends NewJob {
  /** Its task and options as given, in JSON. This is what crosses from a child, for the worker to check again. */
  source: string;
}

/** A `wf.run` or a `wf.sleep`, numbered in call order. Two calls that ask for the same have the same signature. */
export type Call = { index: number; signature: string } & ({ job: ChainedJob } | { sleep: number });

/** How a workflow left off. */
export interface Suspension {
  /** Those that the database does not have yet. */
  calls: Call[];
  /** The place of the last finished call that its code has seen. */
  seen: number;
  /** How many steps it still waits for. */
  outstanding: number;
}

export function chainedJob(task: unknown, payload: unknown, options: unknown = {}): ChainedJob {
  const envelope = encodeEnvelope(task, options);
  return { envelope, payload: encodePayload(payload), source: JSON.stringify([task, options]) };
}

/** Counts what one commit will carry, and refuses more than it may. */
export class ChainBudget {
  #count = 0;
  #size = 0;

  spend(job?: NewJob): void {
    const size = this.#size + (job ? job.payload.length + job.envelope.length : 0);
    if (this.#count >= MOST_CHAINED || size > LARGEST_CHAIN) {
      throw new UsageError('A job can enqueue at most 100,000 jobs, with 64 MB of payloads, at a time');
    }
    this.#count++;
    this.#size = size;
  }
}
