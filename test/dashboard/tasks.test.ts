import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { findSlowdown } from '../../dist/dashboard/views/tasks.js';
import { percentile, record } from '../../dist/store/reports/histogram.js';
import { dashboardOf } from '../support/dashboard.ts';
import { project } from '../support/project.ts';
import { SEED } from '../support/property.ts';
import { until } from '../support/until.ts';

test('a percentile from a histogram is within 5% of the true one', () => {
  const times = fc.array(fc.double({ min: 0.01, max: 1e10, noNaN: true }), { minLength: 1, size: 'medium' });
  const isNear = (values: number[], share: number) => {
    const histogram = {};
    for (const value of values) record(histogram, value);
    const exact = values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];
    return Math.abs(percentile(histogram, share) / exact - 1) < 0.05;
  };
  fc.assert(fc.property(times, fc.constantFrom(0.5, 0.95), isNear), { seed: SEED });
});

test('a task is slower from the first period after which it has stayed slow', () => {
  assert.equal(findSlowdown([100, 110, null, 90, 500, 100, null, 400, null, 180]), 7);
  assert.equal(findSlowdown([100, 110, 90, 500, 100]), undefined);
  assert.equal(findSlowdown([1, 1, 1, 5, 5]), undefined);
  assert.equal(findSlowdown([null, 100, 900]), undefined);
});

test("two workers' figures add up by task, with those of a worker's last seconds, and are pruned", async (t) => {
  const app = project(t, {
    uneven: '(ms) => sleep(ms)',
    failing: '() => { throw new NoRetryError(); }',
    capped: "task({ maxMemory: '1GB', run() {} })",
  });
  const workers = [await app.worker({ logLevel: 'silent' }), await app.worker({ logLevel: 'silent' })];
  await app.queue.addMany([
    ...Array.from({ length: 20 }, (_, n) => ({ task: 'uneven', payload: n < 3 ? 600 : 0 })),
    ...Array(4).fill({ task: 'failing' }),
    { task: 'capped' },
  ]);
  await app.drained();
  await Promise.all(workers.map((worker) => worker.stop()));
  const { api } = await dashboardOf(app);
  for (const range of ['1h', '24h']) {
    const { tasks } = await api(`tasks?range=${range}`);
    const { uneven, failing, capped } = Object.fromEntries(tasks.map((each) => [each.task, each]));
    assert.deepEqual([uneven.completed, uneven.failed, failing.completed, failing.failed], [20, 0, 0, 4]);
    assert.ok(
      uneven.run.p50 < 300 && uneven.run.p95 > 550 && uneven.run.p95 <= uneven.run.max,
      JSON.stringify(uneven.run),
    );
    assert.ok(capped.peakMemory > 10 * 1024 ** 2);
  }
  await app.sql("update runner.task_activity set at = at - interval '2 hours'");
  await app.worker();
  await until(
    'the minutes are pruned',
    async () => (await app.sql('select from runner.task_activity where minutes = 1')).length === 0,
  );
  const [{ periods }] = (await api('tasks?task=uneven')).tasks;
  assert.equal(
    periods.slice(0, -4).reduce((sum, { completed }) => sum + completed, 0),
    20,
  );
});
