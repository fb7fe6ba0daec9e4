// Writes 0.1.0.sql and 0.1.0.json: a schema that the first release's own build has filled, and what that build reads
// from it. To make them again, with pg_dump on the PATH:
//
//   git worktree add ../0.1.0 b68fc71 && (cd ../0.1.0 && npm install)
//   npx tsx test/store/schema/released/make.ts ../0.1.0
import { rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { execa } from 'execa';
import { startPostgres } from '../../../support/postgres.ts';
import { project } from '../../../support/project.ts';
import { until } from '../../../support/until.ts';
import { readEverything, SCHEMA, TASKS } from './contents.ts';

const build = resolve(process.argv[2]);
const { Queue } = await import(join(build, 'dist/index.js'));
const server = await startPostgres();
const cleanups = [];
const app = project({ after: (cleanup) => cleanups.push(cleanup) }, TASKS, server.url);
const queue = new Queue({ databaseUrl: server.url, schema: SCHEMA });
const add = async (...args) => (await queue.add(...args)).id;
const reaches = (id, status) => until(`job ${id} is ${status}`, async () => (await queue.get(id)).status === status);

try {
  rmSync(app.path('node_modules/pg-runner'));
  symlinkSync(build, app.path('node_modules/pg-runner'));
  await queue.defaults({ ttl: null, errorTtl: null });
  const worker = await app.workerProcess(['--schema', SCHEMA, '--concurrency', '3', '--lease', '2s'], {
    cli: join(build, 'dist/cli/main.js'),
  });
  await reaches(await add('echo', { text: 'Größe \0 😀', z: 1, a: 2 }), 'completed');
  await reaches(await add('fragile', 'dead', { maxAttempts: 1 }), 'failed');
  await reaches(await add('fragile', 'retrying', { retryDelay: '90y' }), 'retrying');
  await reaches(await add('crash'), 'crashed');
  await queue.cancel(await add('echo', 'cancelled', { delay: '1h' }));
  await add('echo', 'unique', { delay: '90y', unique: 'once', priority: 3 });
  await queue.pause('mail');
  await add('echo', 'paused', { queue: 'mail' });
  await reaches(await add('serial', 1, { key: 'k' }), 'running');
  for (const n of [2, 3]) await add('serial', n, { key: 'k' });
  await add('flow');
  await until('three jobs are parked', async () => {
    return (await app.sql(`select from ${SCHEMA}.jobs where parked_at is not null`)).length === 3;
  });
  process.kill(-worker.pid, 'SIGKILL');
  await worker.exited;

  const flags = ['--schema', SCHEMA, '--inserts', '--no-owner'];
  const { stdout } = await execa('pg_dump', [...flags, server.url]);
  // Without psql's commands and the settings of the session, which would outlast the restore.
  const dump = stdout.replace(/^(\\|--|SET |SELECT pg_catalog\.set_config).*\n/gm, '').replace(/\n{3,}/g, '\n\n');
  // This year's dates move back, so that what was due is also due on a machine whose clock is behind this one's.
  const year = new Date().getUTCFullYear();
  const save = (name, text) =>
    writeFileSync(
      new URL(name, import.meta.url),
      text
        .replaceAll(app.folder, '/app')
        .replaceAll(build, '/app/node_modules/pg-runner')
        .replace(new RegExp(`${year}(?=-\\d\\d-\\d\\d)`, 'g'), `${year - 8}`),
    );
  save('0.1.0.sql', `-- Written by make.ts.\nSET LOCAL check_function_bodies = false;${dump}`);
  save('0.1.0.json', `${JSON.stringify(await readEverything(queue), undefined, 2)}\n`);
} finally {
  await queue.close();
  for (const cleanup of cleanups) await cleanup();
  await server.remove();
}
