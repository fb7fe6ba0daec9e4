import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { OutOfMemoryError, Worker, WorkerCrashedError } from 'pg-runner';
import { needsLinux, needsProgram } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';
import { isAlive } from '../../support/until.ts';

const MB = 1024 * 1024;
const HELPERS = `import { execFileSync, spawn } from 'node:child_process';
  const kept = [];
  const fill = (megabytes) => { for (let i = 0; i < megabytes; i += 10) kept.push(Buffer.alloc(10 * ${MB}, 1)); };
  const HOG = 'const b = Buffer.alloc(400 * ${MB}, 1); setInterval(() => b, 1000)';`;

function withTasks(t, tasks) {
  const app = project(t);
  for (const [name, source] of Object.entries(tasks)) app.write(`runners/${name}.js`, taskModule(source, HELPERS));
  return app;
}

for (const [where, body] of Object.entries({
  Buffers: 'fill(400); await never();',
  'Buffers, returning at once': 'fill(400);',
  'the heap, in a busy loop': 'for (let i = 0; i < 400; i++) kept.push(new Array(131072).fill(i + 0.5)); for (;;);',
  'native code':
    "await (await import('node:util')).promisify((await import('node:crypto')).scrypt)('a', 'b', 8, { N: 2 ** 19, maxmem: 2 ** 30 });",
  'a subprocess': "execFileSync(process.execPath, ['-e', HOG]);",
  'an orphaned subprocess': `execFileSync('sh', ['-c', 'env -i setsid "$0" -e "$1" >/dev/null 2>&1 &', process.execPath, HOG]); await never();`,
})) {
  test(`400 MB in ${where} under a cap of 150 MB kills that child alone`, needsLinux, async (t) => {
    const app = withTasks(t, {
      hog: `task({ maxMemory: '150MB', async run() { note('pid', process.pid); ${body} } })`,
      bystander: "async () => { note('running'); await gate('go'); }",
    });
    await app.worker({ concurrency: 2 });
    const bystander = await app.add('bystander');
    await app.noted('running');
    const { status, attempt, error } = await app.run('hog');
    assert.deepEqual([status, attempt, error.cause, error.args.maxMemory], ['crashed', 1, 'memory', 150 * MB]);
    assert.ok(error.toError() instanceof OutOfMemoryError && error.toError() instanceof WorkerCrashedError);
    assert.ok(error.peakMemory > 150 * MB);
    assert.equal(isAlive(app.notes('pid')[0]), false);
    app.open('go');
    assert.deepEqual((await app.finished(bystander)).errors, []);
  });
}

test('V8 running out of heap is an OutOfMemoryError with no cap too', async (t) => {
  const app = withTasks(t, { hog: '() => { for (;;) kept.push(new Array(1000).fill({})); }' });
  await app.workerProcess([], { env: { NODE_OPTIONS: '--max-old-space-size=100' } });
  const { status, error } = await app.run('hog');
  assert.deepEqual([status, error.cause, error.type], ['crashed', 'memory', 'OutOfMemoryError']);
});

test("--max-memory holds for a task that sets none, and a task's own beats it", needsLinux, async (t) => {
  const app = withTasks(t, {
    plain: '() => fill(200)',
    larger: "task({ maxMemory: '1GB', run: () => fill(200) })",
    unlimited: 'task({ maxMemory: null, run: () => fill(200) })',
  });
  await app.workerProcess(['--max-memory', '128MB']);
  const statuses = [];
  for (const task of ['plain', 'larger', 'unlimited']) statuses.push((await app.run(task)).status);
  assert.deepEqual(statuses, ['crashed', 'completed', 'completed']);
});

test('running out of memory is retried as a crash is, unless noRetryOn names it', needsLinux, async (t) => {
  const options = "maxMemory: '100MB', maxAttempts: 2, retryDelay: 0, retryOnCrash: true, run: () => fill(200)";
  const app = withTasks(t, {
    again: `task({ ${options} })`,
    once: `task({ ${options}, noRetryOn: ['OutOfMemoryError'] })`,
  });
  await app.worker();
  assert.deepEqual([(await app.run('again')).attempt, (await app.run('once')).attempt], [2, 1]);
});

test('no job is blamed for what earlier ones leaked, and their child is replaced', needsLinux, async (t) => {
  const app = withTasks(t, {
    leak: "task({ maxMemory: '200MB', run: ({ size }) => (fill(size), process.pid) })",
    unlimited: '() => (fill(200), process.pid)',
  });
  await app.worker();
  const jobs = [await app.run('unlimited')];
  for (const size of [20, 20, 110, 20, 30, 110, 110, 20]) jobs.push(await app.run('leak', { size }));
  assert.deepEqual(
    jobs.flatMap(({ errors }) => errors.map(String)),
    [],
  );
  const children = new Set(jobs.map(({ result }) => result)).size;
  assert.ok(children > 2 && children < jobs.length, `${children} children`);
});

test('with no cap, a child that has grown by 256 MB is replaced between jobs', needsLinux, async (t) => {
  const app = withTasks(t, { leak: 'async () => (fill(100), await sleep(30), process.pid)' });
  await app.worker();
  const pids = [];
  for (let i = 0; i < 4; i++) pids.push((await app.run('leak')).result);
  assert.deepEqual(
    pids.map((pid) => pid === pids[0]),
    [true, true, true, false],
  );
});

test('starting many small subprocesses does not count a large child again for each', needsLinux, async (t) => {
  const run = "() => { fill(150); for (let i = 0; i < 100; i++) execFileSync('true'); }";
  const app = withTasks(t, { forks: `task({ maxMemory: '280MB', run: ${run} })` });
  await app.worker();
  assert.deepEqual((await app.run('forks')).errors.map(String), []);
});

test('the kernel is told to kill a child or its subprocess before the worker', needsLinux, async (t) => {
  const app = withTasks(t, { score: "() => Number(execFileSync('cat', ['/proc/self/oom_score_adj']))" });
  await app.worker();
  assert.equal((await app.run('score')).result, 1000);
  assert.ok(Number(readFileSync('/proc/self/oom_score_adj', 'utf8')) < 1000);
});

test('a size needs a unit, and a cap is refused where it cannot be enforced', (t) => {
  const make = (maxMemory) => () => new Worker({ databaseUrl: 'postgres://unused', maxMemory });
  for (const size of [256, '256', '1 potato', '-1GB', ''])
    assert.throws(make(size), /maxMemory must be a size with a unit/);
  assert.throws(make('1MB'), /at least 64MB/);
  const { platform } = process;
  t.after(() => Object.defineProperty(process, 'platform', { value: platform }));
  Object.defineProperty(process, 'platform', { value: 'darwin' });
  assert.doesNotThrow(make('256MB'));
  Object.defineProperty(process, 'platform', { value: 'win32' });
  assert.throws(make('256MB'), /cannot be enforced on Windows.*WSL/);
});

for (const fresh of [false, true]) {
  test(
    `garbage is collected before it takes a ${fresh ? 'fresh' : 'reused'} child over its cap`,
    needsLinux,
    async (t) => {
      const run = `() => {
      const text = JSON.stringify(Array.from({ length: 100000 }, (_, id) => ({ id, name: 'n' + id, tags: ['a', 'b'] })));
      for (let i = 0; i < 25; i++) JSON.parse(text).map((row) => ({ ...row, label: row.name + i }));
    }`;
      const app = withTasks(t, { churn: `task({ fresh: ${fresh}, maxMemory: '210MB', run: ${run} })` });
      await app.worker();
      assert.deepEqual((await app.run('churn')).errors.map(String), []);
    },
  );
}

/** As on macOS: sizes come from the child itself and from `ps`. */
const WITHOUT_PROC = { env: { PG_RUNNER_TEST_WITHOUT_PROC: '1' } };

test('without /proc, a job over its cap is killed, wherever the memory is', needsProgram('ps'), async (t) => {
  const bodies = {
    waiting: 'fill(400); await never();',
    looping: 'fill(400); for (;;);',
    quick: 'fill(120);',
    spike: "fill(120); kept.length = 0; v8.setFlagsFromString('--expose-gc'); vm.runInNewContext('gc')();",
    subprocess: "execFileSync(process.execPath, ['-e', HOG]);",
    grandchild: `execFileSync('sh', ['-c', '"$0" -e "$1"; true', process.execPath, HOG]);`,
  };
  const imports = "const [v8, vm] = ['v8', 'vm'].map(process.getBuiltinModule);";
  const capped = (body, fresh = false) =>
    `task({ maxMemory: '150MB', fresh: ${fresh}, async run() { note('pid', process.pid); ${imports} ${body} } })`;
  const tasks = Object.fromEntries(Object.entries(bodies).map(([name, body]) => [name, capped(body)]));
  const app = withTasks(t, { ...tasks, fresh: capped('fill(120);', true), within: capped('await sleep(300);') });
  await app.workerProcess([], WITHOUT_PROC);
  for (const name of [...Object.keys(bodies), 'fresh']) {
    const { status, error } = await app.run(name);
    assert.deepEqual([status, error?.cause, error?.peakMemory > 150 * MB], ['crashed', 'memory', true], name);
    assert.equal(isAlive(app.notes('pid').at(-1)), false);
  }
  assert.equal((await app.run('within')).status, 'completed');
});

test('without /proc, a job is not charged for what earlier ones left behind', needsProgram('ps'), async (t) => {
  const app = withTasks(t, {
    fills: '() => fill(200)',
    // `ps` gives a process's age in whole seconds.
    spawns: "async () => { spawn(process.execPath, ['-e', HOG]); await sleep(2500); }",
    capped: "task({ maxMemory: '150MB', run: () => sleep(500) })",
  });
  await app.workerProcess([], WITHOUT_PROC);
  for (const name of ['fills', 'capped', 'spawns', 'capped']) assert.equal((await app.run(name)).status, 'completed');
});
