import assert from 'node:assert/strict';
import { availableParallelism, getPriority } from 'node:os';
import { test } from 'node:test';
import { needsLinux } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { EVALUATOR, needsSandbox, tenantProject } from '../sandbox/tenant.ts';

const MB = 1024 * 1024;
/** Code that uses this many milliseconds of the processor, however busy the machine is. */
const burn = (ms) =>
  `for (const from = process.cpuUsage(); Object.values(process.cpuUsage(from)).reduce((a, b) => a + b) < ${ms}e3; );`;
const SPINNER = "cp.spawn('sh', ['-c', 'while :; do :; done'], { detached: true, stdio: 'ignore' })";

for (const task of ['plain', 'untrusted/a'])
  test(`processor time and memory, for the task ${task}`, task === 'plain' ? needsLinux : needsSandbox, async (t) => {
    const app = project(t);
    app.write(`runners/${task}.js`, `${burn(300)} ${EVALUATOR}`);
    await app.worker();
    const run = (code, options = {}, given = null) =>
      app.run(task, { code, given }, { maxCpu: '1m', maxAttempts: 1, ...options });
    const inSubprocess = 'cp.execFileSync(process.execPath, ["-e", given])';

    await t.test('neither loading the module nor waiting counts', async () => {
      const { status, usage } = await run('await sleep(300)', { maxCpu: '150ms' });
      assert.deepEqual([status, usage.duration >= 250, usage.cpuTime < 150], ['completed', true, true]);
    });

    await t.test("a completed job's usage includes its subprocesses", async () => {
      const code = `${burn(200)} return Number(${inSubprocess}) + 200`;
      const given = `globalThis.held = Buffer.alloc(${100 * MB}, 1); ${burn(300)}
        const { user, system } = process.cpuUsage(); fs.writeSync(1, String((user + system) / 1000))`;
      const { result, usage } = await run(code, { maxMemory: '1GB' }, given);
      assert.ok(usage.cpuTime > result - 30 && usage.cpuTime < result + 150, `${usage.cpuTime} for ${result}`);
      assert.ok(usage.peakMemory > 130 * MB && usage.peakMemory < 250 * MB, `${usage.peakMemory}`);
    });

    await t.test('passing maxCpu is a CpuLimitError, wherever the time is spent', async () => {
      for (const code of [
        'for (;;);',
        inSubprocess,
        `${SPINNER}; await sleep(1e6)`,
        "sh('(while :; do :; done) >/dev/null 2>&1 &'); await sleep(1e6)",
        "sh('while :; do /bin/true; done')",
        "new (await import('node:worker_threads')).Worker('for (;;);', { eval: true }); await sleep(1e6)",
      ]) {
        const { status, error, usage } = await run(code, { maxCpu: '200ms' }, 'for (;;);');
        assert.deepEqual(
          [status, error.type, error.cause, error.args.maxCpu],
          ['failed', 'CpuLimitError', 'cpu', 200],
          code,
        );
        assert.ok(usage.cpuTime > 200, code);
      }
    });

    await t.test('a job that returns between two readings is judged all the same', async () => {
      assert.equal((await run(burn(14), { maxCpu: '2ms' })).error?.cause, 'cpu');
    });

    await t.test('a subprocess that passes maxMemory and exits is caught every time', async () => {
      for (let i = 0; i < 10; i++) {
        const { error } = await run(
          inSubprocess,
          { maxMemory: '128MB' },
          `Buffer.alloc(${400 * MB}, 1); process.reallyExit(0)`,
        );
        assert.equal(error?.type, 'OutOfMemoryError');
      }
    });

    await t.test('many busy subprocesses get a lower priority', async () => {
      const count = task === 'plain' ? availableParallelism() * 3 : 10;
      const code = `const pids = Array.from({ length: ${count} }, () => ${SPINNER}.pid);
        while (pids.some((pid) => os.getPriority(pid) < given)) await sleep(50);
        const sessions = new Set([process.pid, ...pids].map((pid) => fs.readFileSync('/proc/' + pid + '/stat', 'utf8').split(' ')[5]));
        for (const pid of pids) process.kill(pid, 'SIGKILL');
        return sessions.size`;
      const { result } = await run(code, { timeout: '20s' }, Math.min(getPriority() + (task === 'plain' ? 5 : 10), 19));
      // A session of its own would give each a full share, where the kernel groups by session.
      assert.equal(result, task === 'plain' ? count + 1 : 1);
    });
  });

test('a plain task with neither cap is not measured, and a sandboxed one always is', needsSandbox, async (t) => {
  const app = tenantProject(t);
  app.write('runners/plain.js', EVALUATOR);
  await app.worker();
  assert.equal((await app.run('plain', { code: '' })).usage.cpuTime, null);
  const { usage } = await app.evaluate(burn(50));
  assert.ok(usage.cpuTime >= 30 && usage.peakMemory > 20 * MB, JSON.stringify(usage));
});

test('maxCpu holds on a system without /proc', async (t) => {
  const app = project(t, { spin: '() => { for (;;); }' });
  await app.workerProcess([], { env: { PG_RUNNER_TEST_WITHOUT_PROC: '1' } });
  assert.equal((await app.run('spin', {}, { maxCpu: '500ms', maxAttempts: 1 })).error.type, 'CpuLimitError');
});
