import { closeSync, existsSync, fsyncSync, openSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { PGlite } from '@electric-sql/pglite';
import { NodeFS } from '@electric-sql/pglite/nodefs';
import { createPGlite } from './pglite.ts';

type Init = NodeFS['init'];

interface EmscriptenModule {
  NODEFS: { stream_ops: { fsync?: (stream: { nfd: number }) => number } };
}

/** Emscripten's file system drops `fsync` without a word. This one passes it on to the kernel. */
class DurableFS extends NodeFS {
  override async init(...args: Parameters<Init>): ReturnType<Init> {
    const { emscriptenOpts } = await super.init(...args);
    const addFsync = (module: unknown) => {
      (module as EmscriptenModule).NODEFS.stream_ops.fsync = ({ nfd }) => {
        fsyncSync(nfd);
        return 0;
      };
    };
    return { emscriptenOpts: { ...emscriptenOpts, preRun: [addFsync, ...(emscriptenOpts.preRun ?? [])] } };
  }
}

// -F turns fsync off. The default wal_sync_method, fdatasync, does nothing under Emscripten.
const DURABLE = [...PGlite.defaultStartParams.filter((flag) => flag !== '-F'), '-c', 'wal_sync_method=fsync'];

/** Opens the Postgres data in `folder`, creating it if need be. The caller holds the lock. */
export async function openEngine(folder: string): Promise<PGlite> {
  if (!existsSync(folder)) await create(folder);
  return createPGlite({ fs: new DurableFS(folder), startParams: DURABLE });
}

/** Made under another name first, so that a kill halfway leaves no half-made database to open. */
async function create(folder: string): Promise<void> {
  const draft = `${folder}.new`;
  rmSync(draft, { recursive: true, force: true });
  await (await createPGlite({ dataDir: draft })).close();
  for (const name of ['.', ...readdirSync(draft, { recursive: true, encoding: 'utf8' })]) flush(join(draft, name));
  renameSync(draft, folder);
  flush(dirname(folder));
  flush(join(dirname(folder), '..'));
}

function flush(path: string): void {
  const descriptor = openSync(path, 'r');
  fsyncSync(descriptor);
  closeSync(descriptor);
}
