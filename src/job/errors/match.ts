import { orElse } from '../../util/or-else.ts';
import { ancestorsOf, NoRetryError } from './classes.ts';

/** A class, which its subclasses match too, or an error's `name`, class name or `code`. */
export type ErrorPattern = string | (abstract new (...args: never[]) => unknown);

export const MATCHES = ['noRetry', 'retry', 'neither'] as const;

/**
 * Whether an error matches the task's `noRetryOn`, its `retryOn` or neither. The child works this out, because error
 * classes cannot be sent to the worker.
 */
export type Match = (typeof MATCHES)[number];

export function matchError(
  thrown: unknown,
  { retryOn, noRetryOn = [] }: { retryOn?: readonly ErrorPattern[]; noRetryOn?: readonly ErrorPattern[] },
): Match {
  const isOn = (patterns: readonly ErrorPattern[]) => patterns.some((pattern) => matches(thrown, pattern));
  if (isOn([NoRetryError, ...noRetryOn])) return 'noRetry';
  return retryOn === undefined || isOn(retryOn) ? 'retry' : 'neither';
}

function matches(thrown: unknown, pattern: ErrorPattern): boolean {
  if (typeof pattern !== 'string') return orElse(() => thrown instanceof pattern, false);
  const error = thrown as { name?: unknown; code?: unknown };
  return [
    () => error.name === pattern,
    () => error.code !== undefined && String(error.code) === pattern,
    () => [...ancestorsOf(thrown)].some((ancestor) => ancestor.constructor?.name === pattern),
  ].some((test) => orElse(test, false));
}
