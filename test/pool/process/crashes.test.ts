import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { test } from 'node:test';
import { WorkerCrashedError } from 'pg-runner';
import { needsLinux } from '../../support/needs.ts';
import { childrenOf, project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

for (const [how, body, status] of [
  ['a segfault', "process.kill(process.pid, 'SIGSEGV')", { signal: 'SIGSEGV' }],
  ['SIGKILL', "process.kill(process.pid, 'SIGKILL')", { signal: 'SIGKILL' }],
  ['process.exit(0)', 'process.exit(0)', { exitCode: 0 }],
  ['process.exit(3)', 'process.exit(3)', { exitCode: 3 }],
]) {
  test(`${how} is a crash, which is not retried, and the slot is refilled`, async (t) => {
    const app = project(t, { dies: `() => { console.error('last words'); ${body}; }`, fine: '() => 1' });
    await app.worker();
    const before = await app.run('fine');
    const job = await app.run('dies');
    assert.deepEqual([job.status, job.attempt, job.error.cause, job.error.stack], ['crashed', 1, 'crash', null]);
    assert.deepEqual(job.error.args, { ...status, stderr: 'last words\n', previousJobId: before.id });
    await assert.rejects(
      app.queue.result(job.id),
      (error) => error instanceof WorkerCrashedError && error.stderr === 'last words\n',
    );
    assert.equal((await app.run('fine')).result, 1);
  });
}

test('an abort keeps what native code wrote to stderr', async (t) => {
  const app = project(t, { aborts: '() => process.abort()' });
  await app.worker();
  const { args } = (await app.run('aborts')).error;
  assert.equal(args.signal, 'SIGABRT');
  assert.match(args.stderr, /stack trace/);
});

test('a task that always kills its process runs exactly maxAttempts times with retryOnCrash', async (t) => {
  const app = project(t, {
    dies: "task({ retryOnCrash: true, maxAttempts: 3, retryDelay: 0, run() { note('ran'); process.exit(1); } })",
  });
  await app.worker();
  const { status, errors } = await app.run('dies');
  assert.deepEqual([status, errors.map(({ attempt }) => attempt), app.notes('ran').length], ['crashed', [1, 2, 3], 3]);
});

test('a child killed while idle or while starting costs no attempt', needsLinux, async (t) => {
  const app = project(t, { pid: '() => process.pid' });
  await app.worker();
  const idle = (await app.run('pid')).result;
  process.kill(idle, 'SIGKILL');
  const id = await app.add('pid');
  const { status, attempt, result } = await app.finished(id);
  assert.deepEqual([status, attempt], ['completed', 1]);

  app.write(
    'slow-start.cjs',
    "require('probe').note('starting', process.pid); while (!require('probe').isOpen('go'));",
  );
  process.env.NODE_OPTIONS = `--require ${app.path('slow-start.cjs')}`;
  t.after(() => delete process.env.NODE_OPTIONS);
  process.kill(result, 'SIGKILL');
  const waiting = await app.add('pid');
  process.kill((await app.noted('starting'))[0], 'SIGKILL');
  await app.logged(/killed by SIGKILL while starting/);
  app.open('go');
  assert.equal((await app.finished(waiting)).attempt, 1);
});

test('when every child dies at start, respawning backs off, the cause is logged and no job is spent', async (t) => {
  const app = project(t, { pid: '() => process.pid' });
  await app.worker();
  const { result: pid } = await app.run('pid');
  app.write('bad.cjs', "console.error('no such library'); process.exit(9);");
  process.env.NODE_OPTIONS = `--require ${app.path('bad.cjs')}`;
  t.after(() => delete process.env.NODE_OPTIONS);
  process.kill(pid, 'SIGKILL');
  const id = await app.add('pid');
  const deaths = () => app.logs.filter(({ msg }) => /code 9 while starting:\nno such library/.test(msg));
  await until('three have died', () => deaths().length >= 3);
  assert.deepEqual(
    deaths()
      .slice(0, 3)
      .map(({ retryIn }) => retryIn),
    [100, 200, 400],
  );
  delete process.env.NODE_OPTIONS;
  assert.equal((await app.finished(id)).attempt, 1);
});

for (const [what, body] of [
  ['an uncaught exception', "setTimeout(() => { throw new RangeError('stray'); }); await never();"],
  ['an unhandled rejection', "Promise.reject(new RangeError('stray')); await never();"],
  ['a rejection that it never awaited before returning', "Promise.reject(new RangeError('stray'));"],
]) {
  test(`${what} is an ordinary error of its job, and retires the child`, async (t) => {
    const app = project(t, {
      a: `task({ retryOn: [RangeError], retryDelay: 0, async run(_, { attempt }) { note('pid', process.pid); if (attempt === 1) { ${body} } } })`,
    });
    await app.worker();
    const { status, errors } = await app.run('a');
    assert.deepEqual([status, errors.map(String), errors[0].cause], ['completed', ['RangeError: stray'], 'error']);
    assert.equal(isAlive(app.notes('pid')[0]), false);
  });
}

for (const [what, leftover] of [
  ['timer throws', "setInterval(() => { if (isOpen('next')) throw new Error('leftover'); }, 5)"],
  ['promise rejects', "gate('next').then(() => { throw new Error('leftover'); })"],
]) {
  test(`when a finished job's ${what}, it is logged against that job and the next one completes`, async (t) => {
    const app = project(t, {
      litter: `() => { ${leftover}; return process.pid; }`,
      next: "async () => { note('running'); await gate('logged'); return process.pid; }",
    });
    await app.worker();
    const first = await app.run('litter');
    const id = await app.add('next');
    await app.noted('running');
    app.open('next');
    const { jobId, error } = await app.logged(/uncaught error/);
    app.open('logged');
    assert.deepEqual([jobId, error.message], [first.id, 'leftover']);
    const { result, attempt } = await app.finished(id);
    assert.deepEqual([result, attempt], [first.result, 1]);
    await until('that child is retired', () => !isAlive(result));
  });
}

test('a loop left behind in an idle child costs the next job nothing', async (t) => {
  const app = project(t, {
    litter: "() => { setTimeout(() => { note('spinning'); for (;;); }, 50); }",
    next: '() => 1',
  });
  await app.worker({ loadTimeout: '2s' });
  await app.run('litter');
  await app.noted('spinning');
  const { status, attempt } = await app.run('next');
  assert.deepEqual([status, attempt], ['completed', 1]);
});

for (const [what, frames] of [
  ['garbage', "'garbage\\n'"],
  ['a result that Postgres would refuse', "'c\\0\\n'"],
  [
    'a cause that only the worker may give',
    `'f{"cause":"shutdown","error":{"type":"","message":"","args":{},"causedBy":[]}}\\n'`,
  ],
  ['an endless frame', "'c'.repeat(17 * 1024 * 1024)"],
]) {
  test(`a task that writes ${what} to the worker's pipe crashes alone`, async (t) => {
    const app = project(t, { fine: '() => 1' });
    app.write(
      'runners/forger.js',
      taskModule(`() => { writeFileSync(4, ${frames}); return never(); }`, "import { writeFileSync } from 'node:fs';"),
    );
    await app.worker();
    const { status, error } = await app.run('forger');
    assert.equal(status, 'crashed');
    assert.match(error.message, /broke the protocol/);
    assert.equal((await app.run('fine')).result, 1);
  });
}

test(
  'when a worker gets SIGKILL, its spinning child, its subprocess and its scratch folder go too',
  needsLinux,
  async (t) => {
    const app = project(t);
    const run =
      "(_, { tmpDir }) => { note('it', [tmpDir, process.pid, spawn('sleep', ['600'], { detached: true }).pid]); for (;;); }";
    app.write('runners/spin.js', taskModule(run, "import { spawn } from 'node:child_process';"));
    const worker = await app.workerProcess(['--concurrency', '2']);
    await app.add('spin');
    const [[tmpDir, ...pids]] = await app.noted('it');
    pids.push(...childrenOf(worker.pid));
    process.kill(-worker.pid, 'SIGKILL');
    await until('nothing is left', () => !pids.some(isAlive) && !existsSync(tmpDir), 5000);
  },
);

for (const flags of [['--inspect=127.0.0.1:0'], ['--import', 'data:text/javascript,'], ['--watch']]) {
  test(`jobs run when the worker's Node has ${flags[0]}`, async (t) => {
    const app = project(t, { flags: '() => process.execArgv' });
    const worker = await app.workerProcess([], { nodeFlags: flags });
    app.onEnd(() => process.kill(-worker.pid, 'SIGKILL'));
    assert.deepEqual((await app.run('flags')).result, []);
  });
}
