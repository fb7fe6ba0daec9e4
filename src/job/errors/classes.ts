const BRAND = Symbol.for('pg-runner.error');

/** The base of this package's errors. `instanceof` holds for them even when two copies of the package are installed. */
export class RunnerError extends Error {
  static override [Symbol.hasInstance](this: { prototype: object }, value: unknown): boolean {
    // biome-ignore lint/complexity/noThisInStatic: `this` is the subclass that was asked
    return descendsFrom(value, this.prototype);
  }
}

/** Lets `descendsFrom` recognise the same class in another copy of this package. */
export function brand(prototype: object, name: string): void {
  Object.defineProperty(prototype, BRAND, { value: name });
}

export function descendsFrom(value: unknown, prototype: object): boolean {
  const name = brandOf(prototype);
  for (const ancestor of ancestorsOf(value)) {
    if (ancestor === prototype || (name !== undefined && brandOf(ancestor) === name)) return true;
  }
  return false;
}

function brandOf(prototype: object): unknown {
  return Object.getOwnPropertyDescriptor(prototype, BRAND)?.value;
}

/** The prototype chain, nearest first. Bounded, because a proxy can make it endless. */
export function* ancestorsOf(value: unknown): Generator<object> {
  let current = value;
  for (let depth = 0; depth < 100 && typeof current === 'object' && current !== null; depth++) {
    current = Object.getPrototypeOf(current);
    if (current !== null) yield current as object;
  }
}

/** Throw this, or a subclass, to fail a job for good. */
export class NoRetryError extends RunnerError {}

/** The attempt ran past its deadline and was killed. */
export class TaskTimeoutError extends RunnerError {}

/** The attempt used more processor time than its `maxCpu`, and was killed. */
export class CpuLimitError extends TaskTimeoutError {
  /** In milliseconds. */
  declare maxCpu?: number;
}

/** The child died during the attempt, or its worker was lost. */
export class WorkerCrashedError extends RunnerError {
  declare signal?: string;
  declare exitCode?: number;
  /** The end of what the attempt wrote to stderr. */
  declare stderr?: string;
  /** The job that the same child ran before, whose leftovers may be to blame. */
  declare previousJobId?: string;
}

/** The attempt went over its `maxMemory`, or V8 ran out of heap. */
export class OutOfMemoryError extends WorkerCrashedError {
  /** In bytes. */
  declare maxMemory?: number;
}

/** The attempt was still running when the worker's drain time ran out. */
export class WorkerShutdownError extends RunnerError {}

/** The job was cancelled. */
export class JobCancelledError extends RunnerError {}

/** No worker has ever found a module for the job's task. */
export class UnknownTaskError extends RunnerError {}

/** The payload is not storable JSON, or fails the task's schema. */
export class PayloadError extends RunnerError {}

/** The result is not storable JSON. */
export class ResultError extends RunnerError {}

/** Used in place of a stored error's own class when that class is not available in this process. */
export class TaskFailedError extends RunnerError {}

/** A workflow's step ended dead or cancelled. Its `cause` is that job's error. Uncaught, it fails the workflow. */
export class StepFailedError extends NoRetryError {
  declare jobId: string;
}

/** No signal came within the `timeout` of a `wf.waitFor`. Uncaught, it fails the workflow. */
export class SignalTimeoutError extends NoRetryError {}

/** A workflow asked for different steps on resuming. */
export class ReplayError extends NoRetryError {}

/** An option, argument or flag is wrong. */
export class UsageError extends RunnerError {}

/** The runners folder is missing or ambiguous. */
export class DiscoveryError extends RunnerError {}

/** The database could not be reached, or refused a statement. */
export class DatabaseError extends RunnerError {
  declare code?: string;
}

export class JobNotFoundError extends RunnerError {}

/** The job's status does not allow what was asked. */
export class JobStateError extends RunnerError {}

/** `queue.result` stopped waiting. The job itself is untouched. */
export class ResultTimeoutError extends RunnerError {}

export const ERROR_CLASSES = {
  RunnerError,
  NoRetryError,
  TaskTimeoutError,
  CpuLimitError,
  WorkerCrashedError,
  OutOfMemoryError,
  WorkerShutdownError,
  JobCancelledError,
  UnknownTaskError,
  PayloadError,
  ResultError,
  TaskFailedError,
  StepFailedError,
  SignalTimeoutError,
  ReplayError,
  UsageError,
  DiscoveryError,
  DatabaseError,
  JobNotFoundError,
  JobStateError,
  ResultTimeoutError,
};

for (const [name, errorClass] of Object.entries(ERROR_CLASSES)) {
  const { prototype } = errorClass;
  // A minifier renames classes, and stored errors are matched to them by name.
  Object.defineProperty(errorClass, 'name', { value: name });
  Object.defineProperty(prototype, 'name', { value: name, writable: true, configurable: true });
  brand(prototype, name);
}

export function messageOf(error: unknown): string {
  // Under Jest, an error from one of Node's own modules is no instance of the test's `Error`.
  const isError = error instanceof Error || Object.prototype.toString.call(error) === '[object Error]';
  return isError ? (error as Error).message : String(error);
}
