import { lstatSync } from 'node:fs';
import { orElse } from '../util/or-else.ts';

/**
 * Text that differs once the file has changed. Take it before reading the file, or else give the time `readAt`: a file
 * that has changed since then gets a fingerprint that nothing matches.
 */
export function fingerprintOf(file: string, readAt = Infinity): string {
  return orElse(() => {
    const { ino, size, ctimeMs } = lstatSync(file);
    return ctimeMs > readAt && ctimeMs <= Date.now() + 1 ? 'changing' : `${ino} ${size} ${ctimeMs}`;
  }, 'missing');
}
