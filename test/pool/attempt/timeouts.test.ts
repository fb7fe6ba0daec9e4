import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { needsLinux } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

for (const [what, body] of [
  ['a busy loop that ignores SIGTERM', "process.on('SIGTERM', () => {}); for (;;);"],
  ['a regular expression', "/^(a+)+$/.test('a'.repeat(60) + '!')"],
  ['native code', 'Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)'],
  ['a promise that never settles', 'return never()'],
]) {
  test(`a task stuck in ${what} is gone before its next attempt starts`, async (t) => {
    const app = project(t, {
      stuck: `task({ timeout: '300ms', retryDelay: 0, run({}, { attempt }) {
        if (attempt === 2) return gate('checked');
        note('pid', process.pid); ${body}
      } })`,
    });
    await app.worker({ concurrency: 2 });
    const id = await app.add('stuck', {}, { maxAttempts: 2 });
    const { errors } = await app.job(id, 'timed out', (job) => job.errors.length > 0);
    assert.equal(isAlive(app.notes('pid')[0]), false);
    assert.deepEqual([errors[0].cause, errors[0].type, errors[0].args.timeout], ['timeout', 'TaskTimeoutError', 300]);
  });
}

test('the signal aborts at the deadline, and returning during the grace is still a timeout', async (t) => {
  const app = project(t, {
    polite: `task({ timeout: '100ms', maxAttempts: 1, async run(_, { signal }) {
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      note('reason', signal.reason instanceof TaskTimeoutError);
      return 'too late';
    } })`,
  });
  await app.worker({ killGrace: '1s' });
  const { status, result, error } = await app.run('polite');
  assert.deepEqual([status, result, error.cause, app.notes('reason')], ['failed', null, 'timeout', [true]]);
});

test('the deadline counts from the start of the task, not from loading its module', async (t) => {
  const app = project(t);
  app.write(
    'runners/slow.js',
    taskModule("task({ timeout: '700ms', maxAttempts: 1, run: () => 'in time' })", 'await sleep(1000);'),
  );
  await app.worker();
  assert.equal((await app.run('slow')).result, 'in time');
});

test('a timeout past the range of a timer, or none, does not fire', async (t) => {
  const app = project(t, { nap: '({ forever }) => (forever ? never() : sleep(100))' });
  await app.worker({ timeout: '1ms', maxAttempts: 1 });
  assert.equal((await app.run('nap', { forever: true })).error.cause, 'timeout');
  for (const timeout of ['30d', null]) assert.equal((await app.run('nap', {}, { timeout })).status, 'completed');
});

test('a kill harms no other job', async (t) => {
  const app = project(t, {
    stuck: "task({ timeout: '50ms', maxAttempts: 1, run() { for (;;); } })",
    steady: "() => gate('go')",
  });
  await app.worker({ concurrency: 2 });
  const steady = await app.add('steady');
  assert.equal((await app.run('stuck')).status, 'failed');
  app.open('go');
  const { status, attempt } = await app.finished(steady);
  assert.deepEqual([status, attempt], ['completed', 1]);
});

for (const [ending, body] of [
  ['a timeout', 'for (;;);'],
  ['a crash', "process.kill(process.pid, 'SIGKILL');"],
]) {
  test(`after ${ending}, no subprocess survives, not even a detached or orphaned one`, needsLinux, async (t) => {
    const app = project(t);
    const run = `run() {
      note('pids', spawn('sleep', ['60']).pid);
      note('pids', spawn('sleep', ['60'], { detached: true, stdio: 'ignore' }).pid);
      note('pids', Number(execSync('setsid sleep 60 >/dev/null 2>&1 & echo $!')));
      note('pids', Number(execSync('env -i setsid sleep 60 >/dev/null 2>&1 & echo $!')));
      ${body}
    }`;
    app.write(
      'runners/parent.js',
      taskModule(
        `task({ timeout: '1s', maxAttempts: 1, ${run} })`,
        "import { spawn, execSync } from 'node:child_process';",
      ),
    );
    await app.worker();
    await app.run('parent');
    assert.deepEqual(app.notes('pids').map(isAlive), [false, false, false, false]);
  });
}

test('a subprocess that inherits stdout does not hold up its job or its slot, and goes with the worker', async (t) => {
  const app = project(t);
  app.write(
    'runners/a.js',
    taskModule(
      "() => spawn('sleep', ['600'], { stdio: 'inherit' }).pid",
      "import { spawn } from 'node:child_process';",
    ),
  );
  const worker = await app.worker();
  const pids = [(await app.run('a')).result, (await app.run('a')).result];
  assert.deepEqual(pids.map(isAlive), [true, true]);
  await worker.stop();
  await until('both are gone', () => !pids.some(isAlive));
});

test("an attempt's tmpDir is removed however it ends", async (t) => {
  const app = project(t);
  const run = "({ hang }, { tmpDir }) => { writeFileSync(tmpDir + '/a', 'x'); note('dirs', tmpDir); while (hang); }";
  app.write('runners/a.js', taskModule(run, "import { writeFileSync } from 'node:fs';"));
  await app.worker({ maxAttempts: 1 });
  assert.equal((await app.run('a')).status, 'completed');
  await until('the first is removed', () => !existsSync(app.notes('dirs')[0]));
  assert.equal((await app.run('a', { hang: true }, { timeout: '500ms' })).error.cause, 'timeout');
  assert.equal(existsSync(app.notes('dirs')[1]), false);
});
