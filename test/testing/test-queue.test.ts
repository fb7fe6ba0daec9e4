import assert from 'node:assert/strict';
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { NoRetryError, task, workflow } from 'pg-runner';
import { TestQueue } from 'pg-runner/testing';
import { project, ROOT } from '../support/project.ts';

function queueOf(t, options) {
  const queue = new TestQueue(options);
  t.after(() => queue.close());
  return queue;
}

test('processAll gives a snapshot for each attempt, with the real stack and the delay that it skipped', async (t) => {
  let calls = 0;
  const failOnce = task({
    retryDelay: '1h',
    run() {
      if (calls++ === 0) throw new Error('task failed');
      return 'success';
    },
  });
  const q = queueOf(t, { tasks: { failOnce } });
  await q.add('failOnce');
  assert.equal(await q.size(), 1);
  const [first, second, ...rest] = await q.processAll();
  assert.deepEqual(
    [first.status, String(first.error), first.runAt - first.error.at],
    ['retrying', 'Error: task failed', 3_600_000],
  );
  assert.match(first.error.stack, /^Error: task failed\n +at .*test-queue\.test\.ts:\d+/);
  assert.deepEqual(
    [second.status, second.error, second.result, second.id, rest],
    ['completed', null, 'success', first.id, []],
  );
  assert.deepEqual([await q.size(), await q.processNext()], [0, null]);
});

test('jobs that are due go by priority before any retry, and delayed ones wait for the clock', async (t) => {
  const echo = (name, { attempt }) => (name === 'flaky' && attempt === 1 ? assert.fail() : name);
  const q = queueOf(t, { tasks: { echo } });
  const payloads = (jobs) => jobs.map(({ payload }) => payload);
  await q.addMany([
    { task: 'echo', payload: 'tomorrow', runAt: new Date(Date.now() + 86_400_000) },
    { task: 'echo', payload: 'in an hour', delay: '1h' },
    { task: 'echo', payload: 'flaky' },
    { task: 'echo', payload: 'last', priority: 1 },
    { task: 'echo', payload: 'first', priority: -1 },
  ]);
  assert.equal((await q.processNext()).payload, 'first');
  assert.deepEqual(payloads(await q.processAll()), ['flaky', 'last', 'flaky']);
  assert.deepEqual(payloads(await q.processScheduled('59m')), []);
  await q.add('echo', 'half an hour later', { delay: '30m' });
  assert.deepEqual(payloads(await q.processScheduled('2m')), ['in an hour']);
  assert.deepEqual(payloads(await q.processScheduled(new Date(Date.now() + 90_000_000))), [
    'half an hour later',
    'tomorrow',
  ]);
});

test("a workflow's sleeps follow the queue's clock", async (t) => {
  const sent = [];
  const drip = workflow({
    async run(_, wf) {
      for (const day of [1, 2, 3]) {
        await wf.run('send', day);
        await wf.sleep('1d');
      }
      return 'done';
    },
  });
  const q = queueOf(t, { tasks: { drip, send: (day) => void sent.push(day) } });
  const { id } = await q.add('drip');
  await q.processAll();
  assert.deepEqual([sent, (await q.get(id)).status], [[1], 'waiting']);
  await q.processScheduled('36h');
  assert.deepEqual(sent, [1, 2]);
  assert.equal((await q.processScheduled('36h')).at(-1).result, 'done');
});

test('dead letters can be listed and retried, logs are kept, tmpDir is removed, and queues stay apart', async (t) => {
  let mended = false;
  const fragile = (_, { log, tmpDir }) => {
    log.warn('trying');
    if (!mended) throw new NoRetryError();
    return tmpDir;
  };
  const [q, other] = [queueOf(t, { tasks: { fragile } }), queueOf(t, { tasks: {} })];
  await q.add('fragile');
  await q.processAll();
  const [dead] = await q.list({ status: 'dead' });
  assert.deepEqual([q.logs.map(({ msg, jobId }) => [msg, jobId]), await other.list()], [[['trying', dead.id]], []]);
  mended = true;
  await q.retry(dead.id);
  assert.equal(existsSync((await q.processNext()).result), false);
  await q.clear();
  assert.deepEqual([await q.list(), q.logs], [[], []]);
});

test('with isolate, a busy loop is killed and a crash is a crash', async (t) => {
  const app = project(t, {
    spins: "task({ timeout: '50ms', maxAttempts: 1, run() { for (;;); } })",
    dies: '() => process.exit(1)',
  });
  const q = queueOf(t, { runners: app.path('runners'), isolate: true });
  await q.addMany([{ task: 'spins' }, { task: 'dies' }]);
  assert.deepEqual(
    (await q.processAll()).map(({ status, error }) => [status, error.cause]),
    [
      ['failed', 'timeout'],
      ['crashed', 'crash'],
    ],
  );
});

test('mistakes are named', async (t) => {
  const app = project(t, { broken: 'nothing()' });
  assert.throws(() => new TestQueue({ tasks: { a: { timout: '1s' } } }), /tasks\.a: Unknown option "timout"/);
  assert.throws(() => new TestQueue({ tasks: {}, isolate: true }), /Use isolate with runners/);
  assert.throws(() => new TestQueue({ databaseUrl: 'postgres://' }), /Unknown option "databaseUrl"/);
  for (const isolate of [false, true]) {
    const q = queueOf(t, { runners: app.path('runners'), isolate });
    await q.add('broken');
    await assert.rejects(q.processAll(), /broken\.js does not load\. .*nothing is not defined/);
  }
});

test('a program that never closes its TestQueue loads TypeScript, exits by itself, and touches no database', async (t) => {
  const app = project(t);
  app.write('runners/a.ts', 'enum Answer { It = 42 }\nexport default (): number => Answer.It;');
  app.write(
    'main.js',
    "import { TestQueue } from 'pg-runner/testing'; const q = new TestQueue(); await q.add('a'); console.log((await q.processNext()).result);",
  );
  const { stdout, stderr, exitCode } = await app.node(['main.js'], {
    timeout: 60_000,
    env: { DATABASE_URL: '', TMPDIR: app.folder },
  });
  assert.deepEqual([stdout, stderr, exitCode, existsSync(app.path('.runner'))], ['42', '', 0, false]);
});

test('it works under Vitest, with a mocked module and fake timers', async (t) => {
  const app = project(t);
  symlinkSync(join(ROOT, 'node_modules/vitest'), app.path('node_modules/vitest'));
  app.write('lib/mail.ts', "export const send = (): string => { throw new Error('the real one'); };");
  app.write('runners/greet.ts', "import { send } from '../lib/mail';\nexport default () => send();");
  app.write(
    'greet.test.ts',
    `import { TestQueue } from 'pg-runner/testing';
    import { expect, test, vi } from 'vitest';
    import greet from './runners/greet';
    vi.mock('./lib/mail', () => ({ send: vi.fn().mockImplementationOnce(() => { throw new Error('503'); }).mockReturnValue('sent') }));
    test('greets', async () => {
      vi.useFakeTimers();
      const q = new TestQueue({ tasks: { greet } });
      await q.add('greet');
      expect((await q.processAll()).map(({ result, error }) => result ?? error.message)).toEqual(['503', 'sent']);
    }, 60_000);`,
  );
  const { stdout, stderr, exitCode } = await app.node(['node_modules/vitest/vitest.mjs', 'run'], {
    timeout: 90_000,
    env: { NO_COLOR: '1' },
  });
  assert.equal(exitCode, 0, stdout + stderr);
  assert.match(stdout, /Tests +1 passed/);
});

test("V8's collector of WebAssembly code, which can abort Node 24, does not run", async (t) => {
  const app = project(t);
  app.write(
    'main.js',
    "import { TestQueue } from 'pg-runner/testing'; await new TestQueue({ tasks: { a() {} } }).add('a'); console.log('added');",
  );
  const { stdout } = await app.node(['--trace-wasm-code-gc', 'main.js']);
  assert.equal(stdout, 'added');
});
