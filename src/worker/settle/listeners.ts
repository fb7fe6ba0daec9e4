import type { Logger } from 'pino';
import type { FailureCause, JobStatus } from '../../job/api/job.ts';
import { messageOf } from '../../job/errors/classes.ts';
import { TaskException } from '../../job/errors/exception.ts';
import { type Check, callable, checkOptions, object, oneOf } from '../../job/options/check.ts';
import type { Outcome } from '../../job/rules/outcome.ts';

interface AttemptEvent {
  id: string;
  task: string;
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
  checkOptions(object(value, name), { completed: aFunction, retrying: aFunction, failed: aFunction, dead: aFunction }, (key) => `${name}.${key}`);

const eventName = oneOf(['completed', 'retrying', 'failed', 'dead']);
const EVENTS_OF: Partial<Record<JobStatus, (keyof JobEvents)[]>> = {
  retrying: ['retrying'],
  failed: ['failed', 'dead'],
  crashed: ['dead'],
};

/** Not Node's emitter, in which one listener that throws keeps an event from the rest. */
export class Listeners {
  readonly #byName = new Map<keyof JobEvents, Set<AnyListener>>();

  get isEmpty(): boolean {
    return this.#byName.size === 0;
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
  emit(outcome: Outcome, log: Logger): void {
    const { id, task, attempt } = outcome;
    const emit = (name: keyof JobEvents, event: () => CompletedEvent | FailedEvent) => {
      for (const listener of [...(this.#byName.get(name) ?? [])]) {
        new Promise((resolve) => resolve(listener(event() as never))).catch((error) =>
          log.error({ jobId: id, task }, 'A listener for "%s" threw: %s', name, messageOf(error)),
        );
      }
    };
    if (outcome.kind === 'completed') {
      emit('completed', () => ({ id, task, attempt, status: 'completed', result: JSON.parse(outcome.result) }));
    } else if (outcome.kind === 'failed') {
      const { status } = outcome.decision;
      const { error, cause } = outcome.failure;
      for (const name of EVENTS_OF[status] ?? []) {
        emit(name, () => ({ id, task, attempt, status, error: Object.assign(new TaskException(error), { cause }) }));
      }
    }
  }
}
