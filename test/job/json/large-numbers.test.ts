import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { parsePayload, payloadFromText } from '../../../src/job/json/parse.ts';
import { project } from '../../support/project.ts';
import { holds } from '../../support/property.ts';

const REFUSAL = /payload\.id is a number that a double cannot hold digit for digit; send it as a string/;

test('a large number is refused unless it keeps its digits, however it is spelled', () => {
  for (const number of [
    '1970670598291982336',
    '-1970670598291982336',
    '1970670598291982336.0',
    '1970670598291982336.50',
    '1.970670598291982336e18',
    '19706705982919823360E-1',
    '9007199254740993',
    '9007199254740992.5',
    '99999999999999990000000',
    `${2n ** 80n}`,
    '1e400',
  ]) {
    assert.throws(() => payloadFromText(`{"n":1e30,"id":${number}}`), REFUSAL, number);
  }
  for (const [number, stored] of [
    ['9007199254740992', '9007199254740992'],
    ['1970670598291982300', '1970670598291982300'],
    ['1970670598291982300.00', '1970670598291982300'],
    ['6.02214076E23', '6.02214076e+23'],
    [`1${'0'.repeat(30)}`, '1e+30'],
    ['0.33333333333333333333', '0.3333333333333333'],
    ['"1970670598291982336"', '"1970670598291982336"'],
  ]) {
    assert.equal(payloadFromText(`[1e30,${number}]`), `[1e+30,${stored}]`);
  }
});

test('any integer prints as it was written, or is refused', () => {
  const exactDoubles = fc.bigInt({ min: -(2n ** 66n), max: 2n ** 66n }).map((integer) => BigInt(Number(integer)));
  const spellings = exactDoubles.map((integer) => BigInt(String(Number(integer))));
  holds(
    fc.property(fc.oneof(fc.bigInt({ min: 0n, max: 2n ** 66n }), exactDoubles, spellings), (integer) => {
      const text = `{"id":${integer}}`;
      if (JSON.stringify(JSON.parse(text)) === text) assert.equal(JSON.stringify(parsePayload(text)), text);
      else assert.throws(() => parsePayload(text), REFUSAL);
    }),
  );
});

test('the command line refuses such a number, as an argument and in a file', async (t) => {
  const app = project(t);
  const payload = '{"id":1970670598291982336}';
  for (const [args, input] of [[[payload]], [['--file', '-'], `{}\n${payload}`], [['--file', '-'], `[${payload}]`]]) {
    const { failed, stderr } = await app.cli(['enqueue', 'echo', ...args], { input });
    assert.ok(failed);
    assert.match(stderr, REFUSAL);
  }
  assert.deepEqual(await app.queue.list(), []);
});

test('a job that an earlier release stored with such a number fails, and its task is never called', async (t) => {
  const app = project(t, { echo: `(payload) => { note('ran'); return payload; }` });
  const id = await app.add('echo');
  await app.sql('update runner.unfinished_jobs set tiny_payload = $1', ['{"id":1970670598291982336}']);
  await app.worker();
  const job = await app.finished(id);
  assert.deepEqual([job.status, job.attempt, app.notes('ran')], ['failed', 1, []]);
  assert.match(job.error.message, REFUSAL);
  assert.deepEqual((await app.run('echo', { id: 2 ** 60 })).result, { id: 2 ** 60 });
});
