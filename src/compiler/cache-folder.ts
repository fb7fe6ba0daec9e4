import { homedir } from 'node:os';
import { resolve } from 'node:path';

/** It is outside the project, so it serves every release of it, a read-only one too, and no sandbox is shown it. */
export function cacheFolder(): string {
  return resolve(process.env.XDG_CACHE_HOME || resolve(homedir(), '.cache'), 'pg-runner');
}
