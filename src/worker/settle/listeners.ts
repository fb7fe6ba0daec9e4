import type { Logger } from 'pino';
import type { FailureCause, JobStatus } from '../../job/api/job.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { TaskException } from '../../job/errors/exception.ts';
import { type Check, callable, checkOptions, object, oneOf } from '../../job/options/check.ts';
import type { Outcome } from '../../job/rules/outcome.ts';
import type { JobInput } from '../../store/reports/job-inputs.ts';

interface AttemptEvent {
  id: string;
  task: string;
  queue: string;
  key: string | null;
  payload: unknown;
  attempt: number;
  status: JobStatus;
}

export interface CompletedEvent extends AttemptEvent {
  result: unknown;
}

export interface FailedEvent extends AttemptEvent {
  error: TaskException & { cause: FailureCause };
}

export interface JobEvents {
  completed: CompletedEvent;
  /** An attempt has failed, and another will follow. */
  retrying: FailedEvent;
  /** The job has ended `failed`. */
  failed: FailedEvent;
  /** The job has ended `failed` or `crashed`. */
  dead: FailedEvent;
}

export type JobListener<Name extends keyof JobEvents> = (event: JobEvents[Name]) => unknown;

export type JobListeners = { [Name in keyof JobEvents]?: JobListener<Name> };

type AnyListener = (event: never) => unknown;

const aFunction = callable<AnyListener>('a function');

export const jobListeners: Check<Partial<Record<keyof JobEvents, AnyListener>>> = (value, name) =>
  checkOptions(
    object(value, name),
    { completed: aFunction, retrying: aFunction, failed: aFunction, dead: aFunction },
    (key) => `${name}.${key}`,
  );

const eventName = oneOf(['completed', 'retrying', 'failed', 'dead']);
const EVENTS_OF: Partial<Record<JobStatus, (keyof JobEvents)[]>> = {
  retrying: ['retrying'],
  failed: ['failed', 'dead'],
  crashed: ['dead'],
};

/** Not Node's emitter, in which one listener that throws keeps an event from the rest. */
export class Listeners {
  readonly #byName = new Map<keyof JobEvents, Set<AnyListener>>();

  wants(outcome: Outcome): boolean {
    return this.#byName.size > 0 && eventsOf(outcome).some((name) => this.#byName.has(name));
  }

  add(name: keyof JobEvents, listener: AnyListener): void {
    const listeners = this.#byName.get(eventName(name, 'The event')) ?? new Set();
    this.#byName.set(name, listeners.add(aFunction(listener, 'The listener')));
  }

  remove(name: keyof JobEvents, listener: AnyListener): void {
    this.#byName.get(name)?.delete(listener);
    if (this.#byName.get(name)?.size === 0) this.#byName.delete(name);
  }

  /** Call it once the outcome is stored. */
  emit(outcome: Outcome, input: JobInput, log: Logger): void {
    for (const name of eventsOf(outcome)) {
      for (const listener of [...(this.#byName.get(name) ?? [])]) {
        // Each listener gets an event of its own, which it may change.
        new Promise((resolve) => resolve(listener(eventOf(outcome, input) as never))).catch((error) =>
          log.error({ jobId: outcome.id, task: outcome.task }, 'A listener for "%s" threw: %s', name, messageOf(error)),
        );
      }
    }
  }
}

function eventsOf(outcome: Outcome): (keyof JobEvents)[] {
  if (outcome.kind === 'completed') return ['completed'];
  return (outcome.kind === 'failed' && EVENTS_OF[outcome.decision.status]) || [];
}

function eventOf(outcome: Outcome, { queue = 'default', payload }: JobInput): CompletedEvent | FailedEvent | undefined {
  const { id, task, attempt, policy } = outcome;
  const job = { id, task, queue, key: policy.key || null, payload: JSON.parse(payload), attempt };
  if (outcome.kind === 'completed') return { ...job, status: 'completed', result: JSON.parse(outcome.result) };
  if (outcome.kind !== 'failed') return undefined;
  const { error, cause } = outcome.failure;
  return { ...job, status: outcome.decision.status, error: Object.assign(new TaskException(error), { cause }) };
}
