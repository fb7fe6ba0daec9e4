import { realpathSync } from 'node:fs';
import { sep } from 'node:path';
import { orElse } from './or-else.ts';

/** Whether `path` is inside `folder`, or is `folder` itself. */
export function isWithin(folder: string, path: string): boolean {
  return `${path}${sep}`.startsWith(folder.endsWith(sep) ? folder : folder + sep);
}

/** Resolves symbolic links. A path that cannot be resolved is returned unchanged. */
export function realPath(path: string): string {
  return orElse(() => realpathSync(path), path);
}
