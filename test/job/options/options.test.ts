import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { checkTask, task } from '../../../src/job/api/task.ts';
import { ENQUEUE_CHECKS } from '../../../src/job/options/job-options.ts';
import { encodeEnvelope } from '../../../src/job/options/new-job.ts';
import { date, duration, formatDuration } from '../../../src/job/options/time.ts';
import { holds } from '../../support/property.ts';

const run = () => {};

test('a duration carries its unit', () => {
  const parsed = ['500ms', '30s', '1.5m', '1h', '7d', '2 hours', 0, '0'].map((text) => duration(text, 'delay'));
  assert.deepEqual(parsed, [500, 30_000, 90_000, 3_600_000, 604_800_000, 7_200_000, 0, 0]);
  for (const bad of [30, '30', '-5s', '5 potatoes', '', '1.2.3s', null, '1h30m', '101y']) {
    assert.throws(() => duration(bad, 'delay'), /^UsageError: delay must be/, String(bad));
  }
});

test('a formatted duration parses back to itself', () => {
  holds(fc.property(fc.nat(), (milliseconds) => duration(formatDuration(milliseconds), 'it') === milliseconds));
});

test('a date needs its zone, and must exist', () => {
  assert.equal(date('2030-01-31T09:00+01:00', 'at'), '2030-01-31T08:00:00.000Z');
  for (const bad of ['2030-01-31T09:00:00', '2030-01-31', '2030-02-30T00:00Z', '01/02/2030', new Date(Number.NaN), 5]) {
    assert.throws(() => date(bad, 'at'), /at must be a date/, String(bad));
  }
});

test('an unknown option is an error that names the nearest right one', () => {
  assert.throws(() => task({ run, maxAtempts: 3 }), /Unknown option "maxAtempts". The nearest is "maxAttempts"/);
  assert.throws(() => task({ run, retryDelay: { bas: '1s' } }), /The nearest is "retryDelay.base"/);
  assert.throws(() => encodeEnvelope('t', { constructor: 1 }), /Unknown option "constructor"/);
});

test('a wrong value is quoted beside what was expected', () => {
  for (const [options, message] of [
    [{ timeout: 30 }, /timeout must be a duration with a unit.* but got 30/],
    [{ timeout: 0 }, /timeout must be at least 1ms/],
    [{ maxAttempts: 0 }, /maxAttempts must be a whole number from 1/],
    [{ retryOn: Error }, /retryOn must be an array/],
    [{ noRetryOn: [Error, undefined] }, /noRetryOn\[1\] must be an error class/],
    [{ retryDelay: [] }, /at least one duration/],
    [{ retryDelay: { jitter: [1, 0.5] } }, /retryDelay.jitter must be a range/],
    [{ payload: {} }, /Standard Schema/],
    [{ run: undefined }, /run must be a function/],
  ]) {
    assert.throws(() => task({ run, ...options }), message);
  }
  assert.throws(() => encodeEnvelope('t', { delay: '1s', runAt: new Date() }), /not both/);
});

test('retry_on and no_retry_on are spellings, and giving both is an error', () => {
  const checked = checkTask({ run, retry_on: [TypeError], no_retry_on: ['EPERM'] });
  assert.deepEqual([checked.retryOn, checked.noRetryOn], [[TypeError], ['EPERM']]);
  assert.throws(() => task({ run, retry_on: [], retryOn: [] }), /retryOn or retry_on, not both/);
  assert.throws(() => task({ run, no_retry_on: [], noRetryOn: [] }), /noRetryOn or no_retry_on, not both/);
});

test('whatever is given for an option is either accepted as plain JSON or refused by name', () => {
  const anything = fc.anything({ withBigInt: true, withDate: true, withMap: true, withNullPrototype: true });
  holds(
    fc.property(fc.constantFrom(...Object.keys(ENQUEUE_CHECKS)), anything, (key, value) => {
      try {
        assert.equal(JSON.parse(encodeEnvelope('t', { [key]: value })).task, 't');
      } catch (error) {
        assert.equal(error.name, 'UsageError');
        assert.ok(error.message.includes(key));
      }
    }),
    2000,
  );
});
