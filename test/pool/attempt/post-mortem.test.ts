import assert from 'node:assert/strict';
import { readdirSync, readlinkSync } from 'node:fs';
import { test } from 'node:test';
import { needsLinux } from '../../support/needs.ts';
import { project, taskModule } from '../../support/project.ts';

const MB = 1024 * 1024;
const RAW = "import { writeSync } from 'node:fs'; import { execSync } from 'node:child_process';";

for (const [cause, ending] of Object.entries({
  error: "throw new Error('no')",
  timeout: 'for (;;);',
  crash: "process.kill(process.pid, 'SIGSEGV'); for (;;);",
})) {
  test(`an attempt that ends in ${cause} stores its duration, peak memory and output`, needsLinux, async (t) => {
    const app = project(t);
    const run = `async (_, { log }) => {
      const held = Buffer.alloc(100 * ${MB}, 1);
      console.log('printed');
      log.warn('logged');
      writeSync(2, 'raw\\n');
      await sleep(200);
      execSync('echo subprocess', { stdio: 'inherit' });
      globalThis.held = held;
      ${ending}
    }`;
    app.write('runners/a.js', taskModule(run, RAW));
    await app.worker({ maxAttempts: 1, timeout: '2s' });
    const { error, errors } = await app.run('a');
    assert.deepEqual([error.cause, errors[0].output], [cause, 'printed\n[warn] logged\nraw\nsubprocess\n']);
    assert.ok(error.duration >= (cause === 'timeout' ? 1990 : 190) && error.duration < 30_000, `${error.duration}`);
    assert.ok(error.peakMemory > 120 * MB && error.peakMemory < 250 * MB, `${error.peakMemory}`);
  });
}

test('the last 64 KB of output are kept for each attempt, without secrets, and with any character', async (t) => {
  const run = `(_, { attempt }) => {
    for (let i = 0; i < 20000; i++) console.log('é line', i);
    console.log('postgres://me:hunter2@host/db \\0 \\u{1f600} end of', attempt);
    if (attempt === 1) throw new Error('once');
  }`;
  const app = project(t, { a: `task({ retryDelay: 0, run: ${run} })` });
  await app.worker();
  const outputs = await app.queue.output((await app.run('a')).id);
  assert.deepEqual(
    outputs.map(({ attempt }) => attempt),
    [1, 2],
  );
  for (const { attempt, output } of outputs) {
    assert.ok(Buffer.byteLength(output) <= 65_536 && Buffer.byteLength(output) > 65_000);
    assert.match(output, new RegExp(`^…\\[cut\\][^\ufffd]*é line 19999\\n.*\0 \u{1f600} end of ${attempt}\\n$`, 'u'));
    assert.doesNotMatch(output, /hunter2/);
  }
});

for (const print of ['console.log(n)', "writeSync(1, n + '\\n')"]) {
  test(`quick jobs that share a child each store their own ${print}`, async (t) => {
    const app = project(t);
    app.write('runners/a.js', taskModule(`task({ retryOnCrash: true, run: ({ n }) => void ${print} })`, RAW));
    await app.worker({ concurrency: 2 });
    const added = await app.queue.addMany(Array.from({ length: 300 }, (_, n) => ({ task: 'a', payload: { n } })));
    await app.drained();
    const outputs = await Promise.all(added.map(({ id }) => app.queue.output(id)));
    assert.deepEqual(
      outputs.map(([only]) => only?.output),
      added.map((_, n) => `${n}\n`),
    );
  });
}

test("a job's output goes when the job does", async (t) => {
  const app = project(t, { a: "() => { console.log('x'); throw new NoRetryError('no'); }" });
  await app.worker();
  const { id } = await app.run('a');
  assert.equal((await app.sql('select from runner.outputs')).length, 1);
  await app.queue.purge(id);
  assert.deepEqual(await app.sql('select from runner.outputs'), []);
  await assert.rejects(app.queue.output(id), /no job/i);
});

for (const [file, stuck] of [
  ['a.js', 'for (;;);'],
  ['a.ts', 'for (let n: number = 0; ; n++);'],
  ['a.js', "/^(a+)+$/.test('a'.repeat(60) + '!');"],
]) {
  test(`a timeout in ${file} stores the stack at ${stuck}`, async (t) => {
    const app = project(t);
    const source = [
      "process.on('SIGINT', () => {});",
      'function stuckHere() {',
      stuck,
      '}',
      'export default async function run() { await null; stuckHere(); }',
    ];
    app.write(`runners/${file}`, source.join('\n'));
    await app.worker({ maxAttempts: 1, timeout: '200ms', killGrace: '2s' });
    const { error } = await app.run('a');
    assert.equal(error.type, 'TaskTimeoutError');
    assert.match(
      error.stack,
      new RegExp(`at stuckHere \\(.*runners/${file}:[23]:\\d+\\)\\n +at .*run.* \\(.*${file}:5:`),
    );
    assert.equal(error.output, null);
  });
}

test('a worker that is held up for the whole of the grace still gets the stack', async (t) => {
  const app = project(t, { a: "function stuckHere() { note('started'); for (;;); }" });
  await app.worker({ maxAttempts: 1, timeout: '500ms', killGrace: '1s' });
  const id = await app.add('a');
  await app.noted('started');
  // Node rings the overdue timers of one length together, so these draw one as long as the grace ahead of its turn.
  for (let length = 950; length <= 1000; length++) setTimeout(() => {}, length);
  // The worker shares this thread, and its deadline comes first.
  setTimeout(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1200), 700);
  assert.match((await app.finished(id)).error.stack, /at .*stuckHere/);
});

test('a child listens on no port', needsLinux, async (t) => {
  const app = project(t, { a: "() => { note('pid', process.pid); for (;;); }" });
  await app.worker();
  await app.add('a');
  const [pid] = await app.noted('pid');
  const sockets = readdirSync(`/proc/${pid}/fd`).map((fd) => readlinkSync(`/proc/${pid}/fd/${fd}`));
  assert.equal(sockets.filter((target) => target.startsWith('socket:')).length, 4, 'its four pipes to the worker');
});
