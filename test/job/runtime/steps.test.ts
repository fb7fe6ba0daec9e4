import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsServer } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { proxy } from '../../support/proxy.ts';

const payloadsOf = async (app, task) => (await app.queue.list({ task })).map(({ payload }) => payload).reverse();

test("a chained job is stored with its parent's success, and not at all if the attempt fails or crashes", async (t) => {
  const app = project(t, {
    parent: `task({ retryOnCrash: true, retryDelay: 0, async run(_, { attempt, enqueue }) {
      enqueue('child', { attempt }, { priority: 3 });
      enqueue('child', 'a\\0\\t\\n', { runAt: new Date(0) });
      if (attempt === 1) throw new Error();
      if (attempt === 2) process.exit(1);
      note('enqueued');
      await gate('go');
    } })`,
    child: '(payload) => payload',
  });
  await app.worker({ concurrency: 2, pollInterval: '1h' });
  const id = await app.add('parent');
  await app.noted('enqueued');
  assert.deepEqual(await payloadsOf(app, 'child'), []);
  app.open('go');
  await app.finished(id);
  await app.drained();
  const children = (await app.queue.list({ task: 'child' })).reverse();
  assert.deepEqual(
    children.map(({ result, parentId, priority }) => [result, parentId, priority]),
    [
      [{ attempt: 3 }, id, 3],
      ['a\0\t\n', id, 0],
    ],
  );
});

test('a bad chained job is an error where it is enqueued, and so is one enqueued after the attempt', async (t) => {
  const app = project(t, {
    bad: "task({ maxAttempts: 1, run: (_, ctx) => ctx.enqueue('child', {}, { delay: 5 }) })",
    late: "(_, ctx) => { gate('go').then(() => ctx.enqueue('child')); }",
  });
  await app.worker();
  assert.match((await app.run('bad')).error.message, /delay must be a duration/);
  await app.run('late');
  app.open('go');
  assert.match((await app.logged(/uncaught error/)).error.message, /after its attempt had ended/);
});

test('a step runs once across failures, crashes and manual retries, until a forced retry', async (t) => {
  const app = project(t, {
    pay: `task({ retryOnCrash: true, maxAttempts: 3, retryDelay: 0, async run(_, { attempt, step, enqueue }) {
      const charge = await step('charge', () => { note('charged'); enqueue('receipt', 'inside'); return { at: new Date(0), attempt }; });
      note('saw', charge);
      if (isOpen('mended')) return charge;
      enqueue('receipt', 'outside');
      await step('ship', () => { enqueue('receipt', 'failed step'); if (attempt === 1) process.exit(1); throw new Error('no stock'); });
    } })`,
  });
  await app.worker();
  const { id, status } = await app.run('pay');
  assert.deepEqual([status, await payloadsOf(app, 'receipt')], ['failed', ['inside']]);
  app.open('mended');
  await app.queue.retry(id);
  const charge = { at: '1970-01-01T00:00:00.000Z', attempt: 1 };
  assert.deepEqual(await app.queue.result(id), charge);
  assert.deepEqual([app.notes('charged').length, app.notes('saw')], [1, [charge, charge, charge, charge]]);
  await app.queue.retry(id, { force: true });
  await app.finished(id);
  assert.deepEqual([app.notes('charged').length, await payloadsOf(app, 'receipt')], [2, ['inside', 'inside']]);
});

test('steps that run side by side or inside each other each commit their own jobs', async (t) => {
  const app = project(t, {
    a: `task({ maxAttempts: 1, async run(_, { step, enqueue }) {
      await Promise.allSettled([
        step('slow', async () => { enqueue('b', 'slow'); await sleep(20); enqueue('b', 'slow again'); }),
        step('outer', async () => { await step('inner', () => enqueue('b', 'inner')); enqueue('b', 'outer'); throw 1; }),
      ]);
      throw new Error();
    } })`,
  });
  await app.worker();
  await app.run('a');
  assert.deepEqual((await payloadsOf(app, 'b')).sort(), ['inner', 'slow', 'slow again']);
});

test('two steps with one name are an error, and a step whose result cannot be stored is a dead letter at once', async (t) => {
  const app = project(t, {
    twice: "task({ maxAttempts: 1, async run(_, { step }) { for (const n of [1, 2]) await step('same', () => n); } })",
    odd: "(_, { step }) => step('load', () => ({ ids: new Set() }))",
  });
  await app.worker();
  assert.match((await app.run('twice')).error.message, /Two steps are named "same"/);
  const { attempt, error } = await app.run('odd');
  assert.deepEqual([attempt, error.cause], [1, 'bad-result']);
  assert.match(error.message, /step "load": result\.ids is an instance of Set/);
});

test('when the replies to a step and to a success are lost, nothing is enqueued twice', needsServer, async (t) => {
  const app = project(t, {
    a: "async (_, { step, enqueue }) => { await step('s', () => enqueue('b', 'step')); enqueue('b', 'final'); }",
  });
  const link = await proxy(t);
  await app.worker({ databaseUrl: link.url });
  const lost = new Set();
  link.onReply = (connection) => {
    const which = /"(step|final)\\?"/.exec(connection.sent)?.[1];
    if (which && !lost.has(which)) connection.cut(lost.add(which));
  };
  const { attempt } = await app.run('a');
  await app.logged(/works again/);
  assert.deepEqual([attempt, lost.size, await payloadsOf(app, 'b')], [1, 2, ['step', 'final']]);
});

test('a step that is under way when its sibling throws is stored, and does not run again', async (t) => {
  const app = project(t, {
    a: `task({ maxAttempts: 3, retryDelay: 0, run: (_, { step }) => Promise.all([
      step('charge', async () => { note('charged'); await sleep(50); }),
      step('mail', () => { throw new Error('bounced'); }),
    ]) })`,
  });
  await app.worker();
  const { attempt, error } = await app.run('a');
  assert.deepEqual([attempt, error.message, app.notes('charged').length], [3, 'bounced', 1]);
});
