import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Queue } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { project } from '../support/project.ts';

/** Job 1 has completed, 2 has failed, and 3 is pending. */
const CALLS = {
  add: [(queue) => queue.add('new'), { id: '4' }],
  'a unique add': [(queue) => queue.add('new', {}, { unique: true }), { id: '4' }],
  addMany: [(queue) => queue.addMany([{ task: 'new' }, { task: 'new' }]), [{ id: '4' }, { id: '5' }]],
  get: [async (queue) => (await queue.get(1)).status, 'completed'],
  output: [(queue) => queue.output(1), []],
  list: [async (queue) => (await queue.list()).length, 3],
  result: [(queue) => queue.result(1), 'x'.repeat(20_000)],
  retry: [async (queue) => (await queue.retry(2)).status, 'pending'],
  retryAll: [(queue) => queue.retryAll({}), 1],
  purge: [(queue) => queue.purge({}), 1],
  cancel: [async (queue) => (await queue.cancel(3)).status, 'cancelled'],
  cancelAll: [(queue) => queue.cancelAll({}), 1],
  pause: [(queue) => queue.pause(), undefined],
  queues: [async (queue) => (await queue.queues()).length, 1],
  defaults: [async (queue) => (await queue.defaults({ ttl: '2h' })).ttl, '2h'],
  stats: [async (queue) => (await queue.stats()).pending, 1],
};

for (const [name, [call, expected]] of Object.entries(CALLS)) {
  test(`close finishes ${name} that is in flight, and refuses a later one`, async () => {
    const large = () => 'x'.repeat(20_000);
    const queue = new TestQueue({ tasks: { large }, maxAttempts: 1 });
    await queue.addMany([{ task: 'large' }, { task: 'unknown' }, { task: 'large', delay: '1h' }]);
    await queue.processAll();
    const [given] = await Promise.all([call(queue), queue.close()]);
    assert.deepEqual(given, expected);
    await assert.rejects(call(queue), /This queue has been closed/);
  });
}

for (const state of ['new', 'connected']) {
  test(`a ${state} queue has stored more adds than it has connections by the time that close resolves`, async (t) => {
    const app = project(t);
    const queue = new Queue({ databaseUrl: app.databaseUrl, schema: app.schema });
    if (state === 'connected') await queue.stats();
    const calls = Array.from({ length: 30 }, (_, n) => [
      queue.add('a', n),
      queue.add('b', n, { unique: true }),
      queue.addMany([{ task: 'c' }, { task: 'c' }]),
    ]);
    await Promise.race([queue.close(), queue.close()]);
    assert.equal((await app.queue.stats()).pending, 120);
    await Promise.all(calls.flat());
  });
}

test('close rejects the waits for a job that has not finished, however far they have come', async (t) => {
  const app = project(t);
  const queue = new Queue({ databaseUrl: app.databaseUrl, schema: app.schema });
  const { id } = await queue.add('a');
  const rejected = () => assert.rejects(queue.result(id), /closed while waiting for job 1/);
  const polling = rejected();
  await assert.rejects(queue.result(id, { timeout: '20ms' }), /timed out/);
  await Promise.all([polling, rejected(), queue.close()]);
});

test('closing a TestQueue ends the processing of a job that would never finish', async () => {
  let onStart: () => void;
  const started = new Promise<void>((resolve) => (onStart = resolve));
  const queue = new TestQueue({ tasks: { hangs: () => new Promise(() => onStart()) } });
  await queue.add('hangs');
  const processing = assert.rejects(queue.processAll(), /has been closed/);
  await started;
  await Promise.all([processing, queue.close()]);
});
