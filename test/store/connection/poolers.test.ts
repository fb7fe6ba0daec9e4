import assert from 'node:assert/strict';
import { test } from 'node:test';
import { behindPgBouncer, needsPgBouncer as needs } from '../../support/pgbouncer.ts';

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
