import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { execa } from 'execa';

export interface PostgresServer {
  url: string;
  /** Its socket's folder, which it owns. */
  folder: string;
  /** Stops it: by default without a checkpoint, as a crash would. */
  crash(mode?: 'fast' | 'immediate'): Promise<void>;
  restart(): Promise<void>;
  /** Makes a standby a primary, once it has replayed all that it has received. */
  promote(): Promise<void>;
  remove(): Promise<void>;
}

type Run = (program: string, ...args: string[]) => Promise<unknown>;

/** The folder with the server's programs: on the PATH, or the newest where Debian keeps them. */
export function findPostgres(): string | undefined {
  const debian = '/usr/lib/postgresql';
  const versions = existsSync(debian) ? readdirSync(debian).sort((a, b) => Number(b) - Number(a)) : [];
  const folders = [...(process.env.PATH ?? '').split(delimiter), ...versions.map((name) => join(debian, name, 'bin'))];
  return folders.find((folder) =>
    ['initdb', 'pg_basebackup', 'pg_ctl', 'postgres'].every((name) => existsSync(join(folder, name))),
  );
}

export async function freePort(): Promise<number> {
  const server = createServer();
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  const { port } = server.address() as AddressInfo;
  await new Promise((resolve) => server.close(resolve));
  return port;
}

/** Postgres and PgBouncer refuse to run as root. */
export const SERVICE_USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : undefined;

export function serviceFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'pg-runner-server-'));
  if (SERVICE_USER) chownSync(folder, SERVICE_USER.uid, SERVICE_USER.gid);
  return folder;
}

/** A throwaway server on loopback, with Postgres's default settings but for those given. `wrapper` runs its programs. */
export function startPostgres(settings: string[] = [], wrapper: string[] = []): Promise<PostgresServer> {
  const flags = ['--no-sync', '--auth=trust', '--username=postgres', '--encoding=UTF8', '--locale=C'];
  return startServer((run) => run('initdb', ...flags), settings, wrapper);
}

/** A throwaway copy of the server at `primaryUrl`, which follows it by asynchronous streaming replication. */
export function startStandby(primaryUrl: string, settings: string[] = []): Promise<PostgresServer> {
  const flags = ['--dbname', primaryUrl, '--write-recovery-conf', '--checkpoint=fast', '--no-sync', '--no-manifest'];
  return startServer((run) => run('pg_basebackup', ...flags), settings, []);
}

async function startServer(
  createData: (run: Run) => Promise<unknown>,
  settings: string[],
  wrapper: string[],
): Promise<PostgresServer> {
  const binaries = findPostgres();
  if (!binaries) throw new Error('No Postgres server binaries were found. Install Postgres, or put initdb on the PATH');
  const folder = serviceFolder();
  const data = join(folder, 'data');
  const port = await freePort();
  const run: Run = (program, ...args) => {
    const [file, ...rest] = [...wrapper, join(binaries, program), '-D', data, ...args];
    return execa(file, rest, { cwd: folder, ...SERVICE_USER });
  };
  const flags = [`port=${port}`, 'listen_addresses=127.0.0.1', `unix_socket_directories=${folder}`, ...settings];
  const restart = async () => {
    await run('pg_ctl', '-w', '-l', join(folder, 'log'), '-o', flags.map((flag) => `-c ${flag}`).join(' '), 'start');
  };
  const crash = async (mode = 'immediate') => {
    await run('pg_ctl', '-w', '-m', mode, 'stop');
  };
  await createData(run);
  await restart();
  return {
    url: `postgres://postgres@127.0.0.1:${port}/postgres`,
    folder,
    crash,
    restart,
    promote: async () => void (await run('pg_ctl', '-w', 'promote')),
    remove: () => crash().finally(() => rmSync(folder, { recursive: true, force: true })),
  };
}
