// Formats attempts and their errors for a terminal.
import type { TaskException } from '../../job/errors/exception.ts';
import { formatSize } from '../../job/options/size.ts';

export const VALUE_WIDTH = 500;

export function attemptName({ attempt, round }: { attempt: number; round: number }): string {
  return `Attempt ${attempt}${round > 1 ? ` of round ${round}` : ''}`;
}

/** Text such as " after 1.2s, using up to 80MB". Empty if the duration is unknown. */
export function describeUsage({
  duration,
  peakMemory,
}: Partial<Record<'duration' | 'peakMemory', number | null>>): string {
  if (duration == null) return '';
  const time = duration < 1000 ? `${Math.ceil(duration)}ms` : `${(duration / 1000).toFixed(1)}s`;
  return ` after ${time}${peakMemory ? `, using up to ${formatSize(peakMemory)}` : ''}`;
}

export function describeError(error: TaskException): string {
  const { stderr, ...args } = error.args;
  return [
    String(error),
    ...(error.stack?.match(/^ +at .*/gm) ?? []),
    ...Object.entries(args).map(([key, arg]) => `${key}: ${describeValue(arg)}`),
    ...(stderr ? [`stderr:\n${indent(String(stderr).trimEnd())}`] : []),
    ...error.causedBy.map((cause) => `Caused by ${describeError(cause)}`),
  ].join('\n');
}

export function describeValue(json: unknown): string {
  const text = JSON.stringify(json) ?? 'null';
  return text.length > VALUE_WIDTH ? `${text.slice(0, VALUE_WIDTH).toWellFormed()}… (--json has it all)` : text;
}

export function indent(text: string): string {
  return text.replace(/^/gm, '  ');
}
