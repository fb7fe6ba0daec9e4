import assert from 'node:assert/strict';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { execa } from 'execa';
import { findProgram, needsProgram, needsServer } from '../support/needs.ts';
import { freePort, SERVICE_USER, serviceFolder } from '../support/postgres.ts';
import { DATABASE_URL, project } from '../support/project.ts';
import { until } from '../support/until.ts';

const needs = { skip: needsServer.skip || needsProgram('pgbouncer').skip };

async function behindPgBouncer(t, settings) {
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
  const app = project(t, { a: '() => 1' }, `postgres://postgres@127.0.0.1:${port}/postgres`);
  t.after(async () => {
    bouncer.kill('SIGKILL');
    await bouncer;
    rmSync(folder, { recursive: true });
  });
  await until('it answers', () => app.queue.stats().catch(() => false));
  return { app, log: () => log };
}

for (const order of ['server_round_robin=0', 'server_round_robin=1']) {
  test(`in transaction mode with ${order}, no backend is left listening and both logs are quiet`, needs, async (t) => {
    const { app, log } = await behindPgBouncer(t, ['pool_mode=transaction', 'default_pool_size=2', order]);
    await app.worker({ pollInterval: '10ms' });
    for (let i = 0; i < 40; i++) assert.equal((await app.run('a')).result, 1);
    // Two at once take both backends.
    const backends = await Promise.all(
      [1, 2].map(() => app.sql('select pg_sleep(0.2), array(select pg_listening_channels()) as channels')),
    );
    assert.deepEqual(
      backends.flat().flatMap(({ channels }) => channels),
      [],
    );
    assert.doesNotMatch(log(), /WARNING/);
    assert.deepEqual(
      app.logs.filter(({ level }) => level >= 40),
      [],
    );
  });
}

test('in session mode, notifications still wake an idle worker', needs, async (t) => {
  const { app } = await behindPgBouncer(t, ['pool_mode=session', 'default_pool_size=30']);
  await app.worker({ pollInterval: '1h' });
  for (let i = 0; i < 10; i++) assert.equal((await app.run('a')).result, 1);
});
