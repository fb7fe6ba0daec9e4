// Input past a limit is refused, and input within it is streamed, under caps on memory and time.
import assert from 'node:assert/strict';
import { Readable } from 'node:stream';
import { test } from 'node:test';
import { sizesOf } from '../../dist/pool/process/proc.js';
import { needsLinux, needsServer } from '../support/needs.ts';
import { project } from '../support/project.ts';

const MB = 1024 * 1024;
const capped = (heap) => ({ env: { NODE_OPTIONS: `--max-old-space-size=${heap}` }, timeout: 60_000 });

function repeating(first, piece, times = Infinity) {
  return Readable.from(
    (function* () {
      yield first;
      for (let i = 0; i < times; i++) yield piece;
    })(),
  );
}

for (const [what, first, piece, why] of [
  ['a line', '{"n":1}\n"', 'x', /line 2: .*16 MB/],
  ["an array's member", '[1,\n"', 'x', /line 2: .*16 MB/],
  ['nesting', '{"n":1}\n', '[', /line 2: .*(16 MB|200 levels)/],
]) {
  test(`${what} with no end is refused, and no job is added`, async (t) => {
    const app = project(t);
    const { exitCode, stderr } = await app.cli(['enqueue', 'a', '--file', '-'], {
      ...capped(128),
      input: repeating(first, piece.repeat(65_536)),
    });
    assert.match(stderr, why);
    assert.deepEqual([exitCode, await app.queue.list()], [1, []]);
  });
}

test('a payload within the size limit but millions of levels deep is refused before it is built', async (t) => {
  const app = project(t);
  const { stderr } = await app.cli(['enqueue', 'a', '--file', '-'], {
    ...capped(128),
    input: `1\n${'['.repeat(7e6)}${']'.repeat(7e6)}`,
  });
  assert.match(stderr, /line 2: .*200 levels/);
});

test('a file far larger than the heap streams, and its ids come in order', needsServer, async (t) => {
  const app = project(t);
  const lines = `${JSON.stringify({ text: 'x'.repeat(500) })}\n`.repeat(1000);
  const { stdout, stderr } = await app.cli(['enqueue', 'a', '--file', '-', '--json'], {
    ...capped(48),
    input: repeating('', lines, 400),
  });
  const ids = JSON.parse(stdout || assert.fail(stderr));
  assert.deepEqual([ids.length, ids.every(({ id }, i) => id === `${i + 1}`)], [400_000, true]);
});

test('a result past a limit fails its job, and the child lives on', needsLinux, async (t) => {
  const app = project(t, {
    long: "() => 'x'.repeat(17e6)",
    wide: '() => Array(1e6).fill(Array(1e6).fill(0))',
    deep: '() => { let value = []; for (let i = 0; i < 1e5; i++) value = [value]; return value; }',
    pid: '() => process.pid',
  });
  await app.worker({ timeout: '30s', maxMemory: '1GB' });
  const before = (await app.run('pid')).result;
  for (const task of ['long', 'wide', 'deep']) {
    const { attempt, error } = await app.run(task);
    assert.deepEqual([attempt, error.cause], [1, 'bad-result']);
    assert.ok(error.peakMemory < 400 * MB);
  }
  assert.equal((await app.run('pid')).result, before);
});

test('a backlog of 16 MB payloads and results does not exhaust the worker', {
  skip: needsLinux.skip || needsServer.skip,
}, async (t) => {
  const app = project(t, { echo: 'task({ retryOnCrash: true, run: (text) => text })' });
  await app.queue.stats();
  await app.sql(`select runner.enqueue('echo', to_json(repeat('x', ${16 * MB - 2}))) from generate_series(1, 1)`);
  await app.sql(`insert into runner.unfinished_jobs (created_at, run_at, task, payload_size)
    select created_at, run_at, task, payload_size from runner.unfinished_jobs, generate_series(2, 40);
    insert into runner.payloads select id, payload from runner.payloads, generate_series(2, 40) as id`);
  const worker = await app.workerProcess(['--concurrency', '4'], { nodeFlags: ['--max-old-space-size=300'] });
  assert.equal((await app.drained()).completed, 40);
  const peak = sizesOf(worker.pid, 'status')('VmHWM') / MB;
  t.diagnostic(`the worker's peak was ${Math.round(peak)} MB, for 640 MB of payloads`);
  assert.ok(peak < 600);
});
