import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { checkSandboxFrame } from '../../../dist/pool/sandbox/check-frame.js';
import { needsProgram } from '../../support/needs.ts';
import { project } from '../../support/project.ts';
import { anyJson, holds } from '../../support/property.ts';

const FORGER = `import { writeSync } from 'node:fs';
  export default async ({ frames, times = 1, tail = '' }) => {
    for (const text of [frames.repeat(times), tail]) {
      const bytes = Buffer.from(text);
      for (let sent = 0; sent < bytes.length; ) sent += writeSync(4, bytes, sent);
    }
    return 'honest';
  };`;
const ERROR = { type: 'E', message: 'forged', args: {}, causedBy: [] };

test('frames that a sandboxed task forges', needsProgram('bwrap'), async (t) => {
  const app = project(t, { victim: '() => "ran"', bystander: "async () => { note('running'); await gate('go'); }" });
  for (const folder of ['', 'untrusted/']) app.write(`runners/${folder}forger.js`, FORGER);
  await app.worker({ concurrency: 2, maxAttempts: 1 });
  const bystander = await app.add('bystander');
  await app.noted('running');

  const chain = `a${JSON.stringify({ job: JSON.stringify(['victim', {}]) })}\t{}\n`;
  for (const [name, payload, why] of [
    ['a chained job', { frames: chain }, /cannot enqueue/],
    ["a workflow's wait", { frames: 'w{"seen":0,"outstanding":1}\n' }, /cannot enqueue/],
    ['a result that is not JSON', { frames: 'c{nonsense\n' }, /JSON/],
    ['a result that is too deep', { frames: `c${'['.repeat(9999)}${']'.repeat(9999)}\n` }, /levels/],
    [
      'a cause that only the worker gives',
      { frames: `f${JSON.stringify({ cause: 'lost', error: ERROR })}\n` },
      /cause/,
    ],
    ['a start mark, to restart its clock', { frames: 's\n' }, /out of turn/],
    ['a claim that it has not run', { frames: 'i1\n' }, /out of turn/],
    ['new options', { frames: 'd{"matches":{}}\n' }, /protocol/],
    ['a frame with no end', { frames: 'c'.repeat(1000), times: 40_000 }, /size limit/],
    ['an oversized line', { frames: 'p'.repeat(1000), times: 2000, tail: '\n' }, /size limit/],
    [
      'questions with no end',
      { frames: 'q{"number":1,"about":"readStep","name":"a"}\t\n', times: 3000 },
      /1,000 steps/,
    ],
  ]) {
    await t.test(`${name} crashes that job alone`, async () => {
      const { status, attempt, error } = await app.run('untrusted/forger', payload);
      assert.deepEqual([status, attempt], ['crashed', 1]);
      assert.match(error.message, why);
    });
  }

  await t.test('the same chained job gets through when trusted', async () => {
    assert.deepEqual(await app.queue.list({ task: 'victim' }), []);
    await app.run('forger', { frames: chain });
    assert.equal((await app.queue.list({ task: 'victim' })).length, 1);
  });

  await t.test("its lines carry its own job's id, whichever it gives", async () => {
    const frames = `p${JSON.stringify({ origin: { jobId: bystander, task: 'bystander' }, stream: 'stdout', text: 'framed\n' })}\n`;
    const { id } = await app.run('untrusted/forger', { frames });
    assert.equal((await app.logged(/framed/)).jobId, id);
  });

  await t.test('a flood of output takes at most a megabyte of the log', async () => {
    app.logs.length = 0;
    const frames = `p${JSON.stringify({ stream: 'stdout', text: `${'x'.repeat(1000)}\n` })}\n`;
    assert.equal((await app.run('untrusted/forger', { frames, times: 5000 })).result, 'honest');
    assert.ok(app.logs.length < 1100);
  });

  app.open('go');
  assert.deepEqual((await app.finished(bystander)).errors, []);
});

test("the check of a sandbox's frames passes every valid result, and no result that does not parse", () => {
  holds(fc.property(anyJson, (value) => checkSandboxFrame(`c${JSON.stringify(value)}`)));
  holds(
    fc.property(fc.json(), fc.nat(), (json, cut) => {
      const text = json.slice(0, 1 + (cut % json.length));
      assert.equal(
        throws(() => checkSandboxFrame(`c${text}`)),
        throws(() => JSON.parse(text)),
      );
    }),
  );
});

function throws(run) {
  try {
    run();
    return false;
  } catch {
    return true;
  }
}
