import { UsageError } from '../errors/classes.ts';
import type { EnqueueOptions } from '../options/job-options.ts';
import { type Limits, limitsOf } from '../options/limits.ts';
import type { Duration } from '../options/time.ts';
import type { AnySignals, PayloadAnd, ResultOf, TaskName } from './registry.ts';
import { checkTask, type TaskDefinition, type TaskLogger, WORKFLOW } from './task.ts';

type StepOptions = Omit<EnqueueOptions, 'unique' | 'debounce'>;

/** `Signals` has the type of each signal's value, by name. Declare it as `wf: WorkflowContext<{ approved: boolean }>`. */
export interface WorkflowContext<Signals = AnySignals> {
  readonly jobId: string;
  readonly task: string;
  /** Silent while code that has run before is replayed. */
  readonly log: TaskLogger;
  /** Runs a task, or another workflow, as a job of its own. Rejects with a `StepFailedError` if that job ends dead. */
  run<Name extends TaskName>(task: Name, ...rest: PayloadAnd<StepOptions, Name>): Promise<ResultOf<Name>>;
  /** Without `runner types`, the result's type can be given. */
  run<Result>(
    task: string extends TaskName ? string : never,
    payload?: unknown,
    options?: StepOptions,
  ): Promise<Result>;
  sleep(duration: Duration): Promise<void>;
  /** Gives the value of a `queue.signal` with this name. Rejects with a `SignalTimeoutError` after `timeout`. */
  waitFor<Name extends keyof Signals & string>(
    name: Name,
    options?: { timeout?: Duration | null },
  ): Promise<Signals[Name]>;
}

export interface WorkflowDefinition<Payload = unknown, Result = unknown, Input = Payload, Signals = AnySignals>
  extends Omit<TaskDefinition<Payload, Result, Input>, 'run' | 'retryOnCrash' | keyof Limits> {
  /**
   * A workflow resumes by running this again from the top. It must make the same `wf` calls each time, and await
   * nothing else.
   */
  run(payload: Payload, wf: WorkflowContext<Signals>): Result | Promise<Result>;
}

/** A defined workflow. The type hides `run`, because only a worker can call it. */
export type Workflow<Payload = unknown, Result = unknown, Input = Payload, Signals = AnySignals> = Omit<
  WorkflowDefinition<Payload, Result, Input>,
  'run'
> & { [WORKFLOW]: boolean; '~types'?: { result: Result; signals: Signals } };

/** Defines a workflow. Export it as the default of a module in the runners folder, and enqueue it like any task. */
export function workflow<Payload = unknown, Result = unknown, Input = Payload, Signals = AnySignals>(
  definition: WorkflowDefinition<Payload, Result, Input, Signals>,
): Workflow<Payload, Result, Input, Signals> {
  const checked = checkTask(definition);
  if (limitsOf(checked)) {
    throw new UsageError('A workflow holds no slot while it waits, so it takes no limit. Put that on its steps');
  }
  if (checked.retryOnCrash === false) {
    throw new UsageError('A workflow is always retried after a crash, since its own code only replays');
  }
  const options = typeof definition === 'function' ? { run: definition } : definition;
  return Object.assign({ retryOnCrash: true, [WORKFLOW]: true }, options);
}
