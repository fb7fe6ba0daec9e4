import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project } from '../support/project.ts';

const FAILS = '() => { throw new NoRetryError(); }';

test('retrying and purging go in batches, report their progress, and touch only what matches', async (t) => {
  const app = project(t, {
    a: 'task({ retryOnCrash: true, run() { throw new NoRetryError(); } })',
    b: FAILS,
    fine: '() => 1',
  });
  await app.queue.addMany([...Array.from({ length: 6000 }, () => ({ task: 'a' })), { task: 'b' }, { task: 'fine' }]);
  const worker = await app.worker({ logLevel: 'silent' });
  await app.drained();
  await worker.stop();
  const seen = [];
  assert.equal(
    await app.queue.retryAll({ task: 'a', before: '5501' }, { at: '1h', onProgress: (count) => seen.push(count) }),
    5500,
  );
  assert.deepEqual(seen, [5000, 5500]);
  assert.equal(await app.queue.purge({ task: 'a' }), 500);
  const { pending, failed, completed } = await app.queue.stats();
  assert.deepEqual([pending, failed, completed], [5500, 1, 1]);
  assert.equal((await app.sql('select from runner.failures')).length, 5501);
});

test('only a finished job can be purged, and an unknown id is a clear error', async (t) => {
  const app = project(t, { fails: FAILS, fine: '() => 1' });
  await app.worker();
  const [dead, done] = [await app.run('fails'), await app.run('fine')];
  const pending = await app.add('fine', {}, { delay: '1h' });
  await assert.rejects(app.queue.purge({ status: 'pending' }), /Only a finished job can be purged/);
  await assert.rejects(app.queue.purge(undefined), /id must be a job id/);
  for (const slip of [Promise.resolve(dead.id), new Set([dead.id]), [dead.id], { task: undefined }]) {
    await assert.rejects(app.queue.purge(slip), /UsageError/);
  }
  const mixed = await app.cli(['jobs', 'purge', dead.id, pending, '99']);
  assert.equal(mixed.exitCode, 1);
  assert.match(mixed.stderr, /Job 3 is pending. Only a finished.*\n.*There is no job 99.*\nPurged 1 job$/);
  assert.equal((await app.cli(['jobs', 'purge'])).exitCode, 2);
  assert.deepEqual(
    (await app.queue.list()).map(({ id }) => id),
    [pending, done.id],
  );
  assert.deepEqual(JSON.parse((await app.cli(['jobs', 'purge', '--status', 'completed', '--json'])).stdout), {
    purged: 1,
  });
});
