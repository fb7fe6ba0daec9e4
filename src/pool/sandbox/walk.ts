import { constants, type Stats } from 'node:fs';
import { chmod, open, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ResultError } from '../../job/errors/classes.ts';

/** Opens a file of any kind and mode without reading it. Node has no name for it. It is the same on x64 and arm64. */
export const O_PATH = 0o10_000_000;
/** Each level holds a descriptor. */
const MAX_DEPTH = 100;

export interface Entry {
  /** From the folder that is walked. */
  path: string;
  /** A path to the very file that `stat` describes, whatever has its name by now. */
  held: string;
  /** A path to its name in its folder. */
  name: string;
  stat: Stats;
}

interface Visitor {
  enter?(entry: Entry): unknown;
  /** Called after a folder's contents. */
  leave?(entry: Entry): unknown;
}

export function pathOfDescriptor(descriptor: number): string {
  return `/proc/self/fd/${descriptor}`;
}

/**
 * Walks a folder that a sandbox can write. It goes by descriptors, so that a sandbox which swaps an entry for a link
 * meanwhile cannot lead the worker to the machine's files.
 */
export async function walk(folder: string, visitor: Visitor, above = '', depth = 0): Promise<void> {
  if (depth > MAX_DEPTH) throw new ResultError(`The output has folders nested over ${MAX_DEPTH} deep`);
  await chmod(folder, 0o777);
  for (const own of await readdir(folder)) {
    const [path, name] = [join(above, own), `${folder}/${own}`];
    if (own.includes('\ufffd')) throw new ResultError(`The name of the output ${path} is not UTF-8`);
    const handle = await open(name, O_PATH | constants.O_NOFOLLOW);
    try {
      const entry = { path, name, held: pathOfDescriptor(handle.fd), stat: await handle.stat() };
      await visitor.enter?.(entry);
      if (entry.stat.isDirectory()) await walk(entry.held, visitor, path, depth + 1);
      await visitor.leave?.(entry);
    } finally {
      await handle.close();
    }
  }
}
