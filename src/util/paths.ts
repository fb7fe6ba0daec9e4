import { realpathSync } from 'node:fs';
import { sep } from 'node:path';
import { orElse } from './or-else.ts';

/** A folder is within itself. */
export function isWithin(folder: string, path: string): boolean {
  return `${path}${sep}`.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** The path as it is, if nothing is there. */
export function realPath(path: string): string {
  return orElse(() => realpathSync(path), path);
}
