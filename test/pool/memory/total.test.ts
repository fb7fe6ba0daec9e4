import assert from 'node:assert/strict';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir, totalmem } from 'node:os';
import { dirname, join } from 'node:path';
import { test } from 'node:test';
import { cpuQuota } from '../../../dist/util/machine.js';
import { workerSettings } from '../../../dist/worker/options.js';
import { needsLinux, needsProgram } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

// It stops at a gigabyte, so that a broken limit fails the test and not the machine.
const LEAKS =
  'async () => { const kept = []; while (kept.length < 250) { kept.push(Buffer.alloc(4e6, 1)); await sleep(2); } }';
const holds = (megabytes, options = '', wait = "await gate('go')") =>
  taskModule(
    `task({ ${options} async run() { kept = Buffer.alloc(${megabytes} * 2 ** 20, 1); note('holding', process.pid); ${wait}; } })`,
    'let kept;',
  );
const start = (app, total, options = {}) => app.workerProcess(['--concurrency', '4', '--total-memory', total], options);

for (const [how, env] of [
  ['', {}],
  [', without /proc', { PG_RUNNER_TEST_WITHOUT_PROC: '1' }],
]) {
  test(`a leak with no cap costs that job, and spares a larger child that has one${how}`, needsLinux, async (t) => {
    const app = project(t, { leaks: LEAKS.replace('sleep(2)', how ? 'sleep(20)' : 'sleep(2)') });
    app.write('runners/capped.js', holds(250, "maxMemory: '1GB',"));
    await start(app, how ? '650MB' : '550MB', { env });
    const capped = await app.add('capped');
    await app.noted('holding');
    const { status, error } = await app.run('leaks');
    assert.deepEqual([status, error.type, error.cause], ['crashed', 'OutOfMemoryError', 'memory']);
    assert.match(error.message, /totalMemory of [56]50MB/);
    app.open('go');
    assert.equal((await app.finished(capped)).status, 'completed');
  });
}

test('an idle child goes before any that has a job, and one with a cap goes last', needsLinux, async (t) => {
  const app = project(t);
  app.write('runners/litter.js', holds(200, '', ''));
  app.write('runners/large.js', holds(250));
  app.write('runners/huge.js', holds(500, "maxMemory: '2GB',", 'await never()'));
  await start(app, '500MB');
  await app.run('litter');
  const id = await app.add('large');
  const [idle] = await app.noted('holding', 2);
  await until('the idle child is gone', () => !isAlive(idle));
  app.open('go');
  assert.equal((await app.finished(id)).status, 'completed');
  assert.match((await app.run('huge')).error.message, /totalMemory of 500MB/);
});

test('near the total no job starts while another runs, and then they go on', needsLinux, async (t) => {
  const app = project(t, { quick: "() => isOpen('go')" });
  const grows =
    "async () => { const kept = []; while (!isOpen('enough')) { kept.push(Buffer.alloc(2e6, 1)); await sleep(kept.length > 200 ? 40 : 0); } await gate('go'); return kept.length; }";
  app.write('runners/grows.js', taskModule(grows));
  const worker = await start(app, '600MB');
  const first = await app.add('grows');
  await worker.said('starts no job while others run');
  app.open('enough');
  const second = await app.add('quick');
  await assert.rejects(app.queue.result(second, { timeout: '500ms' }), { name: 'ResultTimeoutError' });
  app.open('go');
  assert.deepEqual([(await app.finished(first)).status, (await app.finished(second)).result], ['completed', true]);
});

test('pages that forked processes share count once', needsProgram('perl'), async (t) => {
  const app = project(t);
  const script = '$x = "a"; $x x= 120e6; for (1..7) { fork or last } sleep 2; 1 while wait > 0';
  app.write(
    'runners/forks.js',
    taskModule(
      `() => void execFileSync('perl', ['-e', '${script}'])`,
      "import { execFileSync } from 'node:child_process';",
    ),
  );
  await start(app, '500MB');
  assert.deepEqual((await app.run('forks')).errors, []);
});

test('the total defaults to 85% of what the container or the machine has', () => {
  const usable = Math.min(process.constrainedMemory() || Infinity, totalmem());
  assert.equal(workerSettings({}).totalMemory, Math.floor(usable * 0.85));
  assert.equal(workerSettings({ totalMemory: null }).totalMemory, null);
  assert.throws(() => workerSettings({ totalMemory: '1MB' }), /totalMemory must be at least 128MB/);
});

test("the default concurrency goes by a container's quota of processor time", (t) => {
  const quotaIn = (files) => {
    const root = mkdtempSync(join(tmpdir(), 'pg-runner-cgroup-'));
    t.after(() => rmSync(root, { recursive: true }));
    for (const [name, text] of Object.entries(files)) {
      const path = join(root, name === 'self' ? 'proc/self/cgroup' : `sys/fs/cgroup/${name}`);
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, `${text}\n`);
    }
    return cpuQuota(root);
  };
  assert.equal(quotaIn({}), Infinity);
  assert.equal(quotaIn({ self: '0::/', 'cpu.max': 'max 100000' }), Infinity);
  assert.equal(quotaIn({ self: '0::/', 'cpu.max': '100000 100000' }), 1);
  assert.equal(quotaIn({ self: '0::/pod/app', 'pod/cpu.max': '150000 100000', 'pod/app/cpu.max': 'max 100000' }), 1.5);
  const version1 = { self: '5:memory:/docker/a\n4:cpu,cpuacct:/docker/a', 'cpu,cpuacct/cpu.cfs_period_us': 100_000 };
  assert.equal(quotaIn({ ...version1, 'cpu,cpuacct/cpu.cfs_quota_us': 50_000 }), 0.5);
  assert.equal(quotaIn({ ...version1, 'cpu,cpuacct/cpu.cfs_quota_us': -1 }), Infinity);
});
