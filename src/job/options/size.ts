import bytes from 'bytes';
import { UsageError } from '../errors/classes.ts';
import { type Check, refuse } from './check.ts';

/** An amount of memory with its unit: `'256MB'`, `'1.5GB'`. A kilobyte is 1,024 bytes. */
export type Size = string;

export const MB = 1024 * 1024;

/** Parses a size of at least `least` bytes into bytes. */
export function sizeFrom(least: number): Check<number> {
  return (value, name) => {
    const parsed = typeof value === 'string' && /^\d{1,9}(\.\d+)? ?[kmg]?b$/i.test(value) ? bytes.parse(value) : null;
    if (parsed === null) refuse(name, "a size with a unit, such as '256MB' or '2GB'", value);
    if (parsed < least) refuse(name, `at least ${formatSize(least)}`, value);
    return parsed <= 2 ** 50 ? parsed : refuse(name, `at most ${formatSize(2 ** 50)}`, value);
  };
}

/** The minimum is 64 MB, because Node itself uses most of that. */
export const memoryLimit = sizeFrom(64 * MB);

/** A limit that cannot be enforced is refused, not ignored. */
export function requireMeasurableMemory(maxMemory: number | null): void {
  if (maxMemory === null || process.platform !== 'win32') return;
  throw new UsageError('maxMemory cannot be enforced on Windows. Run the worker under WSL, or leave it out here');
}

export function formatSize(size: number): string {
  return bytes.format(size, { decimalPlaces: 1 }) as string;
}
