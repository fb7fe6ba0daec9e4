import { nextTurn } from '../../util/clock.ts';
import { fieldsOf } from '../../util/fields.ts';
import type { TaskContext } from '../api/task.ts';
import type { WorkflowContext } from '../api/workflow.ts';
import { ReplayError, SignalTimeoutError, StepFailedError, UsageError } from '../errors/classes.ts';
import { TaskException } from '../errors/exception.ts';
import { checkOptions, identifier } from '../options/check.ts';
import type { EnqueueOptions } from '../options/job-options.ts';
import { duration, orNoLimit } from '../options/time.ts';
import {
  type Call,
  type CallRequest,
  ChainBudget,
  type ChainedJob,
  chainedJob,
  type Suspension,
} from '../rules/follow-ups.ts';
import type { HistoryCursor, JobStore } from './host.ts';
import { withMute } from './logger.ts';
import { describeCall, isSleep, stepSignature, waitSignature } from './signatures.ts';

export type ReplayResult =
  { kind: 'returned'; value: unknown; chained: ChainedJob[] } | { kind: 'suspended'; suspension: Suspension };

interface PendingCall {
  signature: string;
  request: 'step' | 'sleep' | { signal: string };
  resolve(value: unknown): void;
  reject(error: Error): void;
}

interface Page {
  round: number;
  signatures: string[];
  upTo: number;
  more: boolean;
  /** How many of this page's lines an earlier resumption has already seen. */
  replayed: number;
}

/**
 * One run of a workflow's code. It is fed the outcomes of its calls in the order in which they finished, one at a
 * time, so it makes the same calls in the same order as every run before it.
 */
export class Replay {
  /** The total length of the outcomes delivered so far. It estimates the memory that this run holds. */
  outcomeSize = 0;
  readonly #start: (wf: WorkflowContext) => unknown;
  readonly #wf: WorkflowContext;
  readonly #cursor: HistoryCursor = { round: 0, calls: 0, seen: 0 };
  /** The signatures of the stored calls that the code has not made yet, by index. */
  readonly #expected = new Map<number, string>();
  /** The calls that the code has made and the database does not have. */
  #unstored: Call[] = [];
  readonly #pending = new Map<number, PendingCall>();
  #callCount = 0;
  #outstanding = 0;
  #replaying = false;
  #ending: { value: unknown } | { thrown: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(start: (wf: WorkflowContext) => unknown, { jobId, task, log }: TaskContext) {
    this.#start = start;
    this.#wf = {
      jobId,
      task,
      log: withMute(log, () => this.#replaying),
      run: (name: string, payload?: unknown, options?: EnqueueOptions) => {
        const job = chainedJob(name, payload, options);
        if (options?.unique) throw new UsageError('A step cannot be unique: its job belongs to this workflow alone');
        if (options?.debounce)
          throw new UsageError('A step cannot be debounced: its job belongs to this workflow alone');
        return this.#call(stepSignature(name, job.payload), { job });
      },
      sleep: (length) => {
        const sleep = duration(length, 'wf.sleep');
        return this.#call<void>(`${sleep}`, { sleep });
      },
      waitFor: (name: string, options = {}) => {
        const signal = identifier(name, "The signal's name");
        const { timeout = null } = checkOptions(options, { timeout: orNoLimit(duration) });
        return this.#call<never>(waitSignature(signal), { sleep: timeout, signal });
      },
    };
  }

  get calls(): number {
    return this.#callCount;
  }

  /**
   * Delivers the outcomes stored since the last call. Returns undefined if the job has been retried manually since
   * then, which makes this run stale.
   */
  async resume(store: JobStore): Promise<ReplayResult | undefined> {
    for (let more = true; more; ) {
      const [first, ...lines] = (await store.history(this.#cursor)).split('\n');
      const page: Page = JSON.parse(first as string);
      const started = this.#cursor.round > 0;
      if (started && page.round !== this.#cursor.round) return undefined;
      this.#expect(page.signatures);
      if (!started) await this.#begin(page.signatures.length > 0);
      for (const [i, line] of lines.entries()) await this.#deliver(line, i < page.replayed);
      Object.assign(this.#cursor, { round: page.round, seen: page.upTo });
      more = page.more;
    }
    return this.#result();
  }

  #expect(signatures: string[]): void {
    const made = this.#unstored.splice(0, signatures.length);
    for (const [i, signature] of signatures.entries()) {
      const index = this.#cursor.calls++;
      if (made[i]) this.#compare(index, signature, made[i].signature);
      else this.#expected.set(index, signature);
    }
  }

  async #begin(replaying: boolean): Promise<void> {
    this.#replaying = replaying;
    new Promise((resolve) => resolve(this.#start(this.#wf))).then(
      (value) => this.#end({ value }),
      (thrown) => this.#end({ thrown }),
    );
    await this.#untilBlocked();
  }

  #call<T>(signature: string, what: CallRequest): Promise<T> {
    const index = this.#callCount++;
    const stored = this.#expected.get(index);
    if (stored === undefined) this.#unstored.push({ index, signature, ...what });
    else this.#compare(index, stored, signature);
    this.#expected.delete(index);
    const request = 'job' in what ? 'step' : what.signal === undefined ? 'sleep' : { signal: what.signal };
    const promise = new Promise<T>((resolve, reject) => {
      this.#pending.set(index, { signature, request, resolve: resolve as PendingCall['resolve'], reject });
    });
    // Prevents an unhandled rejection if this call fails while the workflow is awaiting another.
    promise.catch(() => {});
    if (request === 'step') this.#outstanding++;
    this.#wake?.();
    return promise;
  }

  async #deliver(line: string, replaying: boolean): Promise<void> {
    if (this.#ending) return;
    const [index, status, jobId, json = ''] = fieldsOf(line, 4);
    const outcome = JSON.parse(json);
    const pending = this.#pending.get(Number(index));
    if (!pending) return this.#compare(Number(index), this.#expected.get(Number(index)) ?? '', undefined);
    this.#pending.delete(Number(index));
    this.#replaying = replaying;
    this.outcomeSize += line.length;
    const { request } = pending;
    if (request === 'step') this.#outstanding--;
    if (typeof request === 'object') {
      if (status === 'completed') pending.resolve(outcome);
      else pending.reject(new SignalTimeoutError(`The wait for the signal "${request.signal}" timed out`));
    } else if (status === 'completed') {
      pending.resolve(request === 'step' ? outcome : undefined);
    } else {
      const error = outcome && new TaskException(outcome);
      const message = `The step ${describeCall(pending.signature)} (job ${jobId}) ${status === 'cancelled' ? 'was cancelled' : status}${error ? `: ${error}` : ''}`;
      pending.reject(Object.assign(new StepFailedError(message, error && { cause: error.toError() }), { jobId }));
    }
    await this.#untilBlocked();
  }

  /** Resolves when the workflow's code has ended, or is waiting for one of its calls. */
  async #untilBlocked(): Promise<void> {
    for (;;) {
      await nextTurn();
      if (this.#ending || this.#pending.size > 0) return;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  /**
   * Checks a call against the stored one. A mismatch ends the run directly and is not thrown, so the workflow cannot
   * catch it.
   */
  #compare(index: number, stored: string, asked: string | undefined): void {
    // Any two sleeps match: the length may be computed from the clock, and the first stored length applies.
    if (stored === asked || (asked !== undefined && isSleep(stored) && isSleep(asked))) return;
    const same = asked !== undefined && describeCall(asked) === describeCall(stored);
    const now =
      asked === undefined ? 'it was not made' : `it was ${same ? 'given another payload' : describeCall(asked)}`;
    const advice = 'A workflow must ask for the same steps each time that it resumes';
    this.#end({
      thrown: new ReplayError(`Call ${index + 1} was ${describeCall(stored)}, but on resuming ${now}. ${advice}`),
    });
  }

  #end(ending: { value: unknown } | { thrown: unknown }): void {
    this.#ending ??= ending;
    this.#wake?.();
  }

  #result(): ReplayResult {
    if (this.#ending && 'thrown' in this.#ending) throw this.#ending.thrown;
    const [missing] = this.#expected;
    if (missing) {
      this.#ending = undefined;
      this.#compare(...missing, undefined);
      return this.#result();
    }
    const budget = new ChainBudget();
    for (const call of this.#unstored) budget.spend('job' in call ? call.job : undefined);
    // After a manual retry, even a step that is not awaited must be matched with those of earlier rounds.
    if (!this.#ending || (this.#cursor.round > 1 && this.#unstored.some((call) => 'job' in call))) {
      return {
        kind: 'suspended',
        suspension: { calls: [...this.#unstored], seen: this.#cursor.seen, outstanding: this.#outstanding },
      };
    }
    // Steps that the workflow started without awaiting still run, as chained jobs.
    return {
      kind: 'returned',
      value: this.#ending.value,
      chained: this.#unstored.flatMap((call) => ('job' in call ? [call.job] : [])),
    };
  }
}
