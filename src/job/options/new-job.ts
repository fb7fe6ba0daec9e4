import { UsageError } from '../errors/classes.ts';
import { checkOptions, identifier } from './check.ts';
import { ENQUEUE_CHECKS } from './job-options.ts';

/** A job that is checked and ready to store. Both parts are JSON text. */
export interface NewJob {
  /** The task's name and the job's options. Jobs in a batch usually share an envelope, which is then sent only once. */
  envelope: string;
  payload: string;
}

export function encodeEnvelope(task: unknown, given: unknown = {}, label?: (key: string) => string): string {
  const { queue, priority, delay, runAt, unique, ...options } = checkOptions(given, ENQUEUE_CHECKS, label);
  if (delay !== undefined && runAt !== undefined) throw new UsageError('Give a delay or a time to run at, not both');
  const { debounce } = options;
  if (debounce && unique) throw new UsageError('Give debounce or unique, not both');
  if (debounce && (delay !== undefined || runAt !== undefined))
    throw new UsageError('A debounced job runs after its wait, so it takes no delay or time to run at');
  return JSON.stringify({
    task: identifier(task, 'task'),
    queue,
    priority,
    delay: delay ?? debounce?.wait,
    runAt,
    unique: unique || undefined,
    options: Object.keys(options).length > 0 ? options : undefined,
  });
}

/** Whether storing this job has to wait for an open transaction that holds the same key. */
export function mayWaitForKey({ envelope }: NewJob): boolean {
  const { unique, options } = JSON.parse(envelope);
  return unique !== undefined || options?.debounce !== undefined;
}
