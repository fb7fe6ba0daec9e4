import { lstatSync, statSync } from 'node:fs';
import { execa } from 'execa';
import { UsageError } from '../../job/errors/classes.ts';
import type { Mount } from '../../pool/sandbox/sandbox.ts';
import { SANDBOX_PATH, type System } from '../../pool/sandbox/system.ts';
import { realPath } from '../../util/paths.ts';
import { isReadableByAll } from './project-mounts.ts';

const MAX_HIDDEN = 500;

/** The searches that are under way, by folder. Modules that load together share them. */
const searches = new Map<string, Promise<string[]>>();

/**
 * A root worker's sandbox reads what it is granted by a capability that ignores modes, and that holds for all its
 * mounts. So this covers whatever is private among the packages and the system's settings.
 */
export async function hidePrivateFiles({ settings }: System, packages: Mount[]): Promise<Mount[]> {
  const shown = [...settings.map((at) => ({ from: realPath(at), at })), ...packages.filter((mount) => 'from' in mount)];
  const hidden: Mount[] = [];
  for (const { from, at } of shown) {
    for (const path of await findPrivate(from)) {
      const target = at + path.slice(from.length);
      if (packages.some((mount) => mount.kind === 'hide' && target.startsWith(`${mount.at}/`))) continue;
      hidden.push(
        lstatSync(path).isDirectory() ? { kind: 'hide', at: target } : { kind: 'read', from: '/dev/null', at: target },
      );
    }
  }
  if (hidden.length <= MAX_HIDDEN) return hidden;
  throw new UsageError(
    `Over ${MAX_HIDDEN} files of its packages are private, such as ${hidden[0]?.at}. Make them readable by all, or do not run the worker as root`,
  );
}

function findPrivate(folder: string): Promise<string[]> {
  if (!searches.has(folder))
    searches.set(
      folder,
      search(folder).finally(() => searches.delete(folder)),
    );
  return searches.get(folder) as Promise<string[]>;
}

async function search(folder: string): Promise<string[]> {
  const stat = statSync(folder);
  if (!stat.isDirectory()) return [];
  // Packages that were installed under a strict umask are all private, and their owner's are meant to be read.
  const notOwners = isReadableByAll(folder) ? [] : ['!', '-user', `${stat.uid}`];
  const isPrivate = ['(', '!', '-perm', '-004', '-o', '-type', 'd', '!', '-perm', '-001', ')'];
  const { stdout } = await execa('find', [folder, '-mindepth', '1', ...notOwners, ...isPrivate, '-prune', '-print0'], {
    env: { PATH: SANDBOX_PATH },
  });
  return stdout.split('\0').slice(0, -1);
}
