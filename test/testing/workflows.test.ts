import assert from 'node:assert/strict';
import { test } from 'node:test';
import { NoRetryError, workflow } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';

/** Runs a workflow whose step `fragile` fails until `mend` is called. */
async function started(t, run) {
  const ran = [];
  const state = { mended: false };
  const fragile = (_, { maxAttempts }) => {
    if (!state.mended) throw new NoRetryError();
    return maxAttempts;
  };
  const tasks = { fragile, note: (what) => void ran.push(what), flow: workflow({ run: (_, wf) => run(wf, state) }) };
  const q = new TestQueue({ tasks });
  t.after(() => q.close());
  const { id } = await q.add('flow');
  await q.processScheduled('1m');
  const mend = async (options) => {
    state.mended = true;
    await q.retry(id, options);
    await q.processAll();
    return q.get(id);
  };
  return { q, id, ran, mend };
}

test('a workflow runs under fake timers, and logs each line once however many steps a resumption sees', async (t) => {
  t.mock.timers.enable({ apis: ['setTimeout', 'setImmediate'] });
  const { q } = await started(t, async (wf) => {
    await Promise.all([1, 2, 3].map((n) => wf.run('note', n).then(() => wf.log.info(`done ${n}`))));
    await wf.run('note');
  });
  assert.deepEqual(
    q.logs.map(({ msg }) => msg),
    ['done 1', 'done 2', 'done 3'],
  );
});

test('after a manual retry, a long sleep does not pass for a short one that is over', async (t) => {
  const { q, ran, mend } = await started(t, async (wf) => {
    await wf.run('fragile').catch(() => wf.sleep('1s').then(() => wf.run('fragile')));
    await wf.sleep('30d');
    await wf.run('note', 'deleted');
  });
  assert.deepEqual([(await mend()).status, ran], ['waiting', []]);
  await q.processScheduled('30d');
  assert.deepEqual(ran, ['deleted']);
});

test("a sleep's length may differ from one resumption to the next", async (t) => {
  let length = 1000;
  const { q, id } = await started(t, (wf) => wf.sleep(`${length++}ms`));
  assert.equal((await q.get(id)).status, 'completed');
});

test('a reopened step takes the options that the code now gives it', async (t) => {
  const { mend } = await started(t, (wf, { mended }) => wf.run('fragile', {}, { maxAttempts: mended ? 7 : 2 }));
  assert.equal((await mend()).result, 7);
});

test('a step that is not awaited is not repeated by a manual retry', async (t) => {
  const { ran, mend } = await started(t, async (wf) => {
    await wf.run('fragile').catch(async (error) => {
      await wf.run('note', 'audit');
      throw error;
    });
    void wf.run('note', 'audit');
  });
  assert.deepEqual([(await mend()).status, ran], ['completed', ['audit']]);
});

test("a retry for later waits for the queue's clock", async (t) => {
  const { q, id, mend } = await started(t, (wf) => wf.run('fragile'));
  assert.equal((await mend({ at: '30s' })).status, 'pending');
  await q.processScheduled('30s');
  assert.equal((await q.get(id)).status, 'completed');
});
