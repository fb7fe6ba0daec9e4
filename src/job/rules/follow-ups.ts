import { UsageError } from '../errors/classes.ts';
import { encodePayload } from '../json/parse.ts';
import { encodeEnvelope, type NewJob } from '../options/new-job.ts';

/** The most follow-ups (chained jobs and workflow calls) that one job can store in one commit, and their total size. */
export const MAX_CHAINED_JOBS = 100_000;
export const MAX_CHAINED_SIZE = 64 * 1024 * 1024;

/** A job enqueued by another job. */
export interface ChainedJob extends NewJob {
  /** The task's name and the unchecked options, as JSON. The child sends this, and the worker validates it again. */
  source: string;
}

/**
 * A `wf.run`, `wf.sleep` or `wf.waitFor`, numbered in call order. Calls with the same task and payload, the same sleep
 * length, or the same signal have the same signature. A wait is a sleep for its timeout, which a signal can end.
 */
export type Call = { index: number; signature: string } & CallRequest;

export type CallRequest = { job: ChainedJob } | { sleep: number | null; signal?: string };

/** The state of a workflow that has stopped to wait for its calls. */
export interface Suspension {
  /** The calls that are not stored yet. */
  calls: Call[];
  /** The position, in finishing order, of the last finished call that the workflow's code has seen. */
  seen: number;
  /** How many steps the workflow is still waiting for. */
  outstanding: number;
}

export function chainedJob(task: unknown, payload: unknown, options: unknown = {}): ChainedJob {
  const envelope = encodeEnvelope(task, options);
  return { envelope, payload: encodePayload(payload), source: JSON.stringify([task, options]) };
}

/** Counts the follow-ups of one commit, and throws if they exceed the limits. */
export class ChainBudget {
  #count = 0;
  #size = 0;

  spend(job?: NewJob): void {
    const size = this.#size + (job ? job.payload.length + job.envelope.length : 0);
    if (this.#count >= MAX_CHAINED_JOBS || size > MAX_CHAINED_SIZE) {
      throw new UsageError('A job can enqueue at most 100,000 jobs, with 64 MB of payloads, at a time');
    }
    this.#count++;
    this.#size = size;
  }
}
