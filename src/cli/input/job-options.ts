import { messageOf, UsageError } from '../../job/errors/classes.ts';
import { encodePayload, payloadFromText } from '../../job/json/parse.ts';
import { identifier } from '../../job/options/check.ts';

/** Turns the flags that describe a job into the library's options. Any others pass through. */
export function jobOptionsFrom(flags: Record<string, unknown>): Record<string, unknown> {
  const { uniqueKey, debounceKey: key, debounceWait: wait, debounceMaxWait: maxWait, ...options } = flags;
  if (uniqueKey !== undefined && options.unique) throw new UsageError('Give --unique or --unique-key, not both');
  if (uniqueKey !== undefined) options.unique = identifier(uniqueKey, '--unique-key');
  if ((key ?? wait ?? maxWait) !== undefined) options.debounce = { key, wait, maxWait };
  return options;
}

/** Checks JSON that was given as an argument, and returns it in its stored form. */
export function readJsonArgument(text: string | undefined): string {
  try {
    return text === undefined ? encodePayload() : payloadFromText(text);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}
