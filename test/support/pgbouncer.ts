import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { findProgram, needsProgram, needsServer } from './needs.ts';
import { freePort, SERVICE_USER, serviceFolder } from './postgres.ts';
import { DATABASE_URL, type Ending, project } from './project.ts';
import { until } from './until.ts';

export const needsPgBouncer = { skip: needsServer.skip || needsProgram('pgbouncer').skip };

/** A project that reaches the tests' server through a PgBouncer of its own. */
export async function behindPgBouncer(t: Ending, settings: string[], tasks: Record<string, string> = { a: '() => 1' }) {
  const [folder, port] = [serviceFolder(), await freePort()];
  const database = `postgres=host=127.0.0.1 port=${new URL(DATABASE_URL).port} user=postgres`;
  const listening = ['listen_addr=127.0.0.1', `listen_port=${port}`, 'unix_socket_dir=', 'auth_type=any'];
  writeFileSync(
    join(folder, 'config.ini'),
    ['[databases]', database, '[pgbouncer]', ...listening, ...settings].join('\n'),
  );
  const bouncer = execa(findProgram('pgbouncer'), ['config.ini'], { cwd: folder, reject: false, ...SERVICE_USER });
  let log = '';
  bouncer.stderr.on('data', (chunk) => (log += chunk));
  const app = project(t, tasks, `postgres://postgres@127.0.0.1:${port}/postgres`);
  t.after(async () => {
    bouncer.kill('SIGKILL');
    await bouncer;
    rmSync(folder, { recursive: true });
  });
  await until('it answers', () => app.queue.stats().catch(() => false));
  return { app, log: () => log };
}
