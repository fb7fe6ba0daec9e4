import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';
import { addAll, outcomesOf, range } from './jobs.ts';

/** The job whose payload is 'bad' runs `body`. The others wait for `innocent`. */
function among(body: string, options = '', innocent = 'sleep(150)') {
  return `task({ perChild: 100, maxAttempts: 2, retryDelay: 0, ${options} async run(what, ctx) {
    note(what === 'bad' ? 'bad' : 'ran', [what, process.pid]);
    if (what !== 'bad') return ${innocent};
    ${body}
  } })`;
}

const withOneBad = (count: number) => range(count).map((n) => (n === 3 ? 'bad' : n));
const LEAK = 'const kept = []; for (;;) { kept.push(Buffer.alloc(4e6, 1)); await sleep(1); }';

describe('only the guilty job pays', { concurrency: 2 }, () => {
  for (const [what, body, options, expected] of [
    ['a segfault', "await sleep(20); process.kill(process.pid, 'SIGSEGV');", '', 'crashed 2 crash crash'],
    ['process.exit', 'await sleep(20); process.exit(3);', '', 'crashed 2 crash crash'],
    ['an uncaught exception', 'setTimeout(() => null.x, 20); await never();', '', 'failed 2 error error'],
    ['an unhandled rejection', "Promise.reject(new Error('stray'));", '', 'failed 2 error error'],
    ['a busy loop', 'for (;;);', "timeout: '1500ms',", 'failed 2 timeout timeout'],
    ['a leak', LEAK, "maxMemory: '160MB',", 'crashed 2 memory memory'],
  ]) {
    test(`for ${what}`, async (t) => {
      const app = project(t, {
        a: among(body, `retryOnTimeout: true, ${options}`, what === 'a leak' ? 'sleep(500)' : undefined),
      });
      const ids = await addAll(app, 'a', withOneBad(30));
      await app.worker({ concurrency: 4 });
      const jobs = await Promise.all(ids.map(app.finished));
      assert.deepEqual(outcomesOf(jobs), { 'completed 1': 29, [expected]: 1 });
      // Its second attempt is alone from the start.
      assert.ok(app.notes('bad').length <= 5 + 1);
    });
  }

  test('for a loop that has no deadline, once it has blocked its child for 5 s', async (t) => {
    const app = project(t, { a: among("while (!isOpen('go'));", 'timeout: null,') });
    const [bad, ...others] = await addAll(app, 'a', ['bad', 1, 2]);
    await app.worker({ concurrency: 3 });
    assert.deepEqual(outcomesOf(await Promise.all(others.map(app.finished))), { 'completed 1': 2 });
    await app.noted('bad', 2);
    app.open('go');
    assert.deepEqual(outcomesOf([await app.finished(bad)]), { 'completed 1': 1 });
    await app.logged(/blocked its event loop/);
  });
});

test('a job whose child dies at every run starts five times at most, the last of them alone', async (t) => {
  const app = project(t);
  // Each run comes to a worker that knows nothing of the one before.
  const run =
    "async run(_, { jobId }) { note(jobId, ++here); await gate('kill'); process.kill(process.pid, 'SIGKILL'); }";
  app.write(
    'runners/a.js',
    taskModule(`task({ perChild: 10000, maxAttempts: 2, retryDelay: '1h', ${run} })`, 'let here = 0;'),
  );
  const ids = await addAll(app, 'a', range(2));
  await app.sql(`update runner.unfinished_jobs set options = '{"reruns": 3}'`);
  await app.worker();
  await app.noted(ids[1]);
  app.open('kill');
  const jobs = await Promise.all(ids.map((id) => app.job(id, 'judged', ({ error }) => error)));
  assert.deepEqual(outcomesOf(jobs), { 'retrying 1 crash': 2 });
  assert.deepEqual(ids.map(app.notes), [
    [1, 1],
    [2, 1],
  ]);
});

test('an error on a connection that a running job has opened is not charged to that job', async (t) => {
  const app = project(t);
  const connection = 'const callbacks = []; let poller;';
  const run = `async run(fails) {
    poller ??= setInterval(() => callbacks.pop()?.(), 1);
    await (fails ? new Promise(() => callbacks.push(() => null.x)) : sleep(100));
  }`;
  app.write('runners/a.js', taskModule(`task({ perChild: 5, maxAttempts: 2, retryDelay: '1h', ${run} })`, connection));
  const [opener] = await addAll(app, 'a', [false, true]);
  await app.worker({ concurrency: 2 });
  assert.deepEqual(outcomesOf([await app.finished(opener)]), { 'completed 1': 1 });
});

test('a job that joins a child just as its only job throws does not pay for that', async (t) => {
  // The command that sends the second job is waiting when the loop ends, and is read before the kill.
  const body = "setTimeout(() => { note('blocking'); while (!isOpen('throw')); null.x; }); await never();";
  const app = project(t, { a: among(body) });
  await app.worker();
  const bad = await app.add('a', 'bad', { retryDelay: '1h' });
  await app.noted('blocking');
  const other = await app.add('a', 1);
  await app.job(other, 'claimed', ({ status }) => status === 'running');
  app.open('throw');
  const jobs = [await app.finished(other), await app.job(bad, 'judged', ({ error }) => error)];
  assert.deepEqual(outcomesOf(jobs), { 'completed 1': 1, 'retrying 1 error': 1 });
});

test('a job that settles when its deadline aborts it is a timeout, its ctx is closed, and its child goes on', async (t) => {
  const late =
    "gate('late').then(() => { for (const use of [() => ctx.enqueue('a'), () => ctx.tmpDir]) try { use(); } catch ({ name }) { note('refused', name); } });";
  const body = `await new Promise((settle) => ctx.signal.addEventListener('abort', settle)); note('reason', ctx.signal.reason.name); ${late}`;
  const app = project(t, { a: among(body, '', "gate('go').then(() => [process.pid, ctx.signal.aborted])") });
  await app.worker({ killGrace: '20s' });
  const other = await app.add('a', 1);
  const bad = await app.add('a', 'bad', { timeout: '200ms', retryDelay: '1h' });
  assert.equal((await app.job(bad, 'timed out', ({ error }) => error)).error.cause, 'timeout');
  app.open('late');
  assert.deepEqual(
    [app.notes('reason'), await app.noted('refused', 2)],
    [['TaskTimeoutError'], ['UsageError', 'UsageError']],
  );
  app.open('go');
  const [[, pid]] = app.notes('bad');
  assert.deepEqual(
    [(await app.finished(other)).result, (await app.run('a', 2)).result],
    [
      [pid, false],
      [pid, false],
    ],
  );
});

for (const cause of ['timeout', 'cancelled']) {
  test(`a job that ignores its signal (${cause}) frees the slot, and ends once its child is gone`, async (t) => {
    const app = project(t, { a: among('await never();', '', "what === 'slow' && gate('go')") });
    await app.worker({ killGrace: '1s' });
    const slow = await app.add('a', 'slow');
    const bad = await app.add('a', 'bad', { timeout: cause === 'timeout' ? '100ms' : '1h', retryDelay: '1h' });
    const [[, pid]] = await app.noted('bad');
    if (cause === 'cancelled') await app.queue.cancel(bad);
    await until(
      'another child has the slot',
      async () => (await app.run('a', 1)) && app.notes('ran').at(-1)[1] !== pid,
    );
    assert.deepEqual([(await app.queue.get(bad)).status, isAlive(pid)], ['running', true]);
    app.open('go');
    const { error } = await app.job(bad, 'ended', ({ error }) => error);
    assert.deepEqual([error.cause, isAlive(pid)], [cause, false]);
    assert.deepEqual(outcomesOf([await app.finished(slow)]), { 'completed 1': 1 });
    assert.equal(app.notes('ran').filter(([what]) => what === 'slow').length, 1);
  });
}

test('a cancel that its job heeds leaves the child and its other jobs alone', async (t) => {
  const app = project(t, {
    a: among('await new Promise((_, fail) => { ctx.signal.onabort = fail; });', '', "gate('go')"),
  });
  await app.worker({ killGrace: '20s' });
  const [bad, other] = await addAll(app, 'a', ['bad', 1]);
  await app.noted('bad');
  await app.queue.cancel(bad);
  assert.equal((await app.finished(bad)).status, 'cancelled');
  app.open('go');
  assert.deepEqual([(await app.finished(other)).status, app.notes('ran').length], ['completed', 1]);
});

test('a child that lingers is killed one more timeout later, and its other jobs run again for nothing', async (t) => {
  const app = project(t, { a: among('await never();', "timeout: '500ms',", "gate('go')") });
  await app.worker({ killGrace: '1s' });
  const slow = await app.add('a', 1, { timeout: null });
  const bad = await app.add('a', 'bad', { retryDelay: '1h' });
  const [[, first], [, second]] = await app.noted('ran', 2);
  assert.deepEqual([isAlive(first), isAlive(second)], [false, true]);
  app.open('go');
  assert.deepEqual(outcomesOf([await app.finished(slow), await app.queue.get(bad)]), {
    'completed 1': 1,
    'retrying 1 timeout': 1,
  });
});

test('no more children linger than there are slots, and the end of a drain kills the rest', async (t) => {
  const app = project(t, { a: among('await never();', '', 'never()') });
  const worker = await app.worker({ killGrace: '500ms', drain: 0 });
  const hang = async (count) => {
    await app.add('a', count);
    const id = await app.add('a', 'bad', { timeout: '100ms', retryDelay: '1h' });
    const [, pid] = (await app.noted('bad', count)).at(-1);
    await until('it lingers', () => app.logs.filter(({ msg }) => /has not settled/.test(msg)).length === count);
    return { id, pid };
  };
  const [first, second] = [await hang(1), await hang(2)];
  await app.job(first.id, 'timed out', ({ error }) => error?.cause === 'timeout');
  assert.deepEqual([isAlive(first.pid), isAlive(second.pid)], [false, true]);
  await worker.stop();
  assert.deepEqual([isAlive(second.pid), (await app.queue.get(second.id)).error.cause], [false, 'timeout']);
});

test('a loop that is the only job in a shared child is a timeout at once, with its stack', async (t) => {
  const app = project(t, { a: among('(function spin() { for (;;); })();', "timeout: '300ms',") });
  await app.worker({ killGrace: '1s' });
  const id = await app.add('a', 'bad', { retryDelay: '1h' });
  const { error } = await app.job(id, 'timed out', ({ error }) => error);
  assert.deepEqual([error.cause, app.notes('bad').length], ['timeout', 1]);
  assert.match(error.stack, /at spin/);
});
