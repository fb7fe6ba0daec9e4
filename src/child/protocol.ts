// The wire between a worker and a child. A frame is one line of text whose first character says what it is. The
// frames have pipes of their own, so nothing that a task prints or sends can be mistaken for one.

import { MAX_VALUE_BYTES } from '../job/json/encode.ts';
import type { Carrier } from '../job/options/tracing.ts';
import type { Failure } from '../job/rules/decide.ts';
import type { Call, ChainedJob } from '../job/rules/follow-ups.ts';
import type { HistoryCursor, Host, RunningJob } from '../job/runtime/host.ts';
import type { Origin } from '../job/runtime/logger.ts';
import { fieldsOf } from '../util/fields.ts';

export const ORDERS_FD = 3;
export const REPORTS_FD = 4;

/** In characters. */
export const MAX_FRAME = MAX_VALUE_BYTES + 65_536;

/** From the worker. */
export const Order = {
  /** A `ModuleRef`. Answered by `Described` or `Unloadable`. */
  Describe: 'D',
  /** A `BatchHeader`, followed by that many `Job` frames. */
  Batch: 'B',
  Job: 'J',
  /** An `ErrorRecord`: the running attempt is about to be killed. */
  Abort: 'A',
  /** An `Answer`. */
  Answer: 'R',
} as const;

/** From the child. A batch's jobs are reported in order, so no frame can speak for a job that was not given. */
export const Report = {
  Ready: 'r',
  Loading: 'l',
  /** The bytes by which loading has made the child grow. */
  Loaded: 'o',
  /** A `TaskSettings`. */
  Described: 'd',
  /** An `ErrorRecord`. */
  Unloadable: 'u',
  /** The next job is about to start. Followed at once by `Idle`, it came too late and did not. */
  Started: 's',
  /** The result's JSON. */
  Completed: 'c',
  /** A `Suspension`, without its calls. */
  Suspended: 'w',
  /** The milliseconds until it is to run again. */
  Snoozed: 'z',
  /** The JSON of the running job's progress. */
  Progressed: 'v',
  /** An `Attachment`, then a tab and its payload. The next `Completed`, `Suspended` or `Asked` commits it. */
  Attached: 'a',
  /** A numbered `Question`, then a tab and any text that goes with it. */
  Asked: 'q',
  /** A `Failure`. */
  Failed: 'f',
  /** The microseconds that the batch took. It is over, and any job not reported has not run. */
  Idle: 'i',
  /** A `Stray`. The child starts nothing more. */
  Stray: 'x',
  /** A `Printed`. */
  Printed: 'p',
  /** A `Logged`. */
  Logged: 'g',
  /** The running job has made its `tmpDir`. */
  MadeTmpDir: 't',
  /** An `OwnMemory`, before `Ready` and before each job's outcome. Only where there is no /proc. */
  Memory: 'm',
  /** It has heard `Abort`, so it is not stuck. */
  Aborted: 'b',
} as const;

/** Under this condition, a task's `import 'pg-runner'` gets the package as one file. */
export const CHILD_CONDITION = 'pg-runner-child';

/** A child's one argument, as JSON. */
export interface ChildArgument extends Pick<Host, 'sandbox'> {
  /** Its own, which goes when it does. */
  folder: string;
  /** Where its own compiled code may be. */
  bytecode: string;
  /** Pause in the debugger before each job. */
  debug?: boolean;
}

export interface ModuleRef {
  /** The real path of its source. */
  entry: string;
  /** The folder of its compiled code. Absent for plain JavaScript, which Node loads by itself. */
  build?: string;
}

export interface BatchHeader extends ModuleRef {
  task: string;
  count: number;
  /** For each job, if any has one. */
  traces?: (Carrier | null | undefined)[];
  /** Its memory cap leaves little room for garbage. */
  frugal?: boolean;
  /** No job but the first may start after this time on the shared monotonic clock: the worker may have taken it back. */
  startBy: number;
}

/** The child's resident size now, and the most that it has ever been, in bytes. */
export interface OwnMemory {
  size: number;
  peak: number;
}

/** An uncaught exception or unhandled rejection. */
export interface Stray {
  origin?: Origin;
  /** It belongs to the attempt that is running, or the module that is loading. */
  current: boolean;
  failure: Failure;
}

export interface Printed {
  origin?: Origin;
  stream: 'stdout' | 'stderr';
  text: string;
}

/** A job to chain, or a workflow's call. */
export type Attachment = { job: ChainedJob } | Call;

/** For the `JobStore` of the running job. */
export type Question = { about: 'readStep' | 'saveStep'; name: string } | { about: 'history'; cursor: HistoryCursor };

export interface Answer {
  number: number;
  text?: string;
  error?: string;
}

export function frame(tag: string, body?: unknown): string {
  return `${tag}${body === undefined ? '' : JSON.stringify(body)}\n`;
}

export function attachmentFrame(attachment: Attachment): string {
  const job = 'job' in attachment ? attachment.job : undefined;
  return `${Report.Attached}${JSON.stringify({ ...attachment, job: job?.source })}\t${job?.payload ?? ''}\n`;
}

export function jobFrame(id: string, token: number, attempt: number, maxAttempts: number, payload: string): string {
  return `${Order.Job}${id}\t${token}\t${attempt}\t${maxAttempts}\t${payload}\n`;
}

export function parseJobFrame(line: string): RunningJob {
  const [id = '', token, attempt, maxAttempts, payload = ''] = fieldsOf(line, 5);
  return { id: id.slice(1), token: Number(token), attempt: Number(attempt), maxAttempts: Number(maxAttempts), payload };
}

/** The name of an attempt's `tmpDir`, inside its child's folder. */
export function tmpDirName({ id, token }: Pick<RunningJob, 'id' | 'token'>): string {
  return `job-${id}-${token}`;
}

/** Cuts a stream of text into frames. */
export class FrameReader {
  readonly #limit: number;
  #partial = '';

  constructor(limit = MAX_FRAME) {
    this.#limit = limit;
  }

  /** Throws as soon as a frame passes the limit, without waiting for its end. */
  push(chunk: string): string[] {
    const frames = chunk.split('\n');
    frames[0] = this.#partial + frames[0];
    if (frames.some(({ length }) => length > this.#limit)) throw new RangeError('a frame is over the size limit');
    this.#partial = frames.pop() as string;
    return frames;
  }
}
