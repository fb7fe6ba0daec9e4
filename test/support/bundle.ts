import { mkdtempSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Ending } from './project.ts';

/** An empty folder from which no package can be found, like a function's or a scratch container's. */
export function bareFolder(t: Ending): string {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), 'pg-runner-bundle-')));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
