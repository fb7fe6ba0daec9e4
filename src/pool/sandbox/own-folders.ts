import { close, openSync, statfsSync } from 'node:fs';
import { rmdir, unlink } from 'node:fs/promises';
import { ownFoldersOf } from './launch.ts';
import type { Sandbox } from './sandbox.ts';
import { O_PATH, pathOfDescriptor, walk } from './walk.ts';

/** A folder may hold one file for each this many bytes of its size. The kernel spends about 1 KB on an empty one. */
const BYTES_PER_FILE = 4096;
/** With more files than this, a new sandbox is cheaper than removing them. */
const MAX_REMOVED = 500;

interface Folder {
  at: string;
  descriptor: number;
  maxFiles: number;
  /** As of the last `count`. A deleted file counts for as long as it is open. */
  files: number;
}

/** The folders that one sandbox can write. Their descriptors keep them readable after the sandbox is gone. */
export class OwnFolders {
  readonly #folders: Folder[] = [];

  /** Throws if the sandbox is gone, or the worker may not look into it. */
  constructor(init: number, sandbox: Sandbox) {
    try {
      for (const [at, size] of ownFoldersOf(sandbox)) {
        const descriptor = openSync(`/proc/${init}/root${at}`, O_PATH);
        this.#folders.push({ at, descriptor, maxFiles: Math.floor(size / BYTES_PER_FILE), files: 0 });
      }
    } catch (error) {
      this.close();
      throw error;
    }
  }

  /** The worker's path to the folder that the sandbox has at `at`. */
  pathOf(at: string): string {
    return pathOfDescriptor((this.#folders.find((folder) => folder.at === at) as Folder).descriptor);
  }

  /** Counts the files, and gives a folder that has too many. */
  count(): Pick<Folder, 'at' | 'maxFiles'> | undefined {
    for (const folder of this.#folders) {
      const { files, ffree } = statfsSync(pathOfDescriptor(folder.descriptor));
      // The folder itself is one.
      folder.files = files - ffree - 1;
    }
    return this.#folders.find(({ files, maxFiles }) => files > maxFiles);
  }

  /** As of the last `count`. */
  get areEmpty(): boolean {
    return this.#folders.every(({ files }) => files === 0);
  }

  /** Removes what the last `count` found, and counts again. It may leave some, so check `areEmpty`. */
  async empty(): Promise<void> {
    if (this.#folders.some(({ files }) => files > MAX_REMOVED)) return;
    for (const { descriptor } of this.#folders.filter(({ files }) => files > 0)) {
      const removed = walk(pathOfDescriptor(descriptor), {
        leave: ({ name, stat }) => (stat.isDirectory() ? rmdir(name) : unlink(name)),
      });
      await removed.catch(() => {});
    }
    this.count();
  }

  /** In the background, since the last descriptor's close frees all the files. */
  close(): void {
    for (const { descriptor } of this.#folders.splice(0)) close(descriptor, () => {});
  }
}
