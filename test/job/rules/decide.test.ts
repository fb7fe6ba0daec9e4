import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { checkTask } from '../../../src/job/api/task.ts';
import { describeFailure } from '../../../src/job/errors/capture.ts';
import {
  NoRetryError,
  TaskTimeoutError,
  WorkerCrashedError,
  WorkerShutdownError,
} from '../../../src/job/errors/classes.ts';
import { decide } from '../../../src/job/rules/decide.ts';
import { explicitTtl, jobPolicy, POLICY_DEFAULTS, settingsOf, taskPolicy } from '../../../src/job/rules/policy.ts';
import { failureFrom } from '../../../src/job/runtime/run-attempt.ts';
import { holds } from '../../support/property.ts';

class Upstream extends Error {}
class Throttled extends Upstream {}
class Hopeless extends NoRetryError {}
const coded = (code) => Object.assign(new Error(), { code });
const CAUSES = ['timeout', 'crash', 'lost', 'shutdown', 'bad-payload', 'bad-result', 'unknown-task'];

function decisionFor(options, what, attempt = 1, worker = {}) {
  const task = checkTask({ run() {}, ...options });
  const failure = CAUSES.includes(what) ? { cause: what, error: describeFailure('E', '') } : failureFrom(what, task);
  return decide(failure, attempt, taskPolicy({ ...POLICY_DEFAULTS, ...worker }, settingsOf(task)));
}

for (const [story, options, what, status, attempt] of [
  ['any error is retried by default', {}, new Error(), 'retrying'],
  ['a thrown string is retried', {}, 'oops', 'retrying'],
  ['a thrown undefined is retried', {}, undefined, 'retrying'],
  ['a bad payload fails at once', {}, 'bad-payload', 'failed'],
  ['a bad result fails at once', { retryOnCrash: true }, 'bad-result', 'failed'],
  ['an unknown task fails at once', {}, 'unknown-task', 'failed'],
  ['a subclass of NoRetryError beats retryOn', { retryOn: [Hopeless] }, new Hopeless(), 'failed'],
  ['noRetryOn beats retryOn', { retryOn: [Upstream], noRetryOn: [Throttled] }, new Throttled(), 'failed'],
  ['retryOn matches a subclass', { retryOn: [Upstream] }, new Throttled(), 'retrying'],
  ['retryOn does not match a superclass', { retryOn: [Throttled] }, new Upstream(), 'failed'],
  ['a string matches a class that never set its name', { noRetryOn: ['Upstream'] }, new Throttled(), 'failed'],
  ['a string matches a name', { retryOn: ['Odd'] }, Object.assign(new Error(), { name: 'Odd' }), 'retrying'],
  ['a string matches a code', { noRetryOn: ['ENOENT'] }, coded('ENOENT'), 'failed'],
  ['a string matches a numeric code', { noRetryOn: ['404'] }, coded(404), 'failed'],
  ['an empty retryOn retries nothing', { retryOn: [] }, new Error(), 'failed'],
  ['the last attempt is not retried', { maxAttempts: 3 }, new Error(), 'failed', 3],
  ['a crash is not retried by default', {}, 'crash', 'crashed'],
  ['retryOn alone does not retry a crash', { retryOn: [WorkerCrashedError] }, 'crash', 'crashed'],
  ['retryOnCrash retries a crash whatever retryOn says', { retryOnCrash: true, retryOn: [] }, 'crash', 'retrying'],
  ['retryOnCrash retries a lost job', { retryOnCrash: true }, 'lost', 'retrying'],
  ['noRetryOn beats retryOnCrash', { retryOnCrash: true, noRetryOn: [WorkerCrashedError] }, 'lost', 'crashed'],
  ['a crash on the last attempt ends as crashed', { retryOnCrash: true, maxAttempts: 2 }, 'crash', 'crashed', 2],
  ['a timeout is an ordinary failure by default', {}, 'timeout', 'retrying'],
  ['a timeout must then match retryOn', { retryOn: [Upstream] }, 'timeout', 'failed'],
  ['retryOn can name the timeout', { retryOn: ['TaskTimeoutError'] }, 'timeout', 'retrying'],
  ['retryOnTimeout true beats retryOn', { retryOnTimeout: true, retryOn: [] }, 'timeout', 'retrying'],
  ['retryOnTimeout false beats retryOn', { retryOnTimeout: false, retryOn: [TaskTimeoutError] }, 'timeout', 'failed'],
  ['noRetryOn beats retryOnTimeout', { retryOnTimeout: true, noRetryOn: [TaskTimeoutError] }, 'timeout', 'failed'],
  ['a shutdown is retried by default', {}, 'shutdown', 'retrying'],
  ['a shutdown that retryOn does not cover fails', { retryOn: [Upstream] }, 'shutdown', 'failed'],
  ['retryOnCrash covers a shutdown', { retryOn: [], retryOnCrash: true }, 'shutdown', 'retrying'],
  ['noRetryOn can name the shutdown', { noRetryOn: [WorkerShutdownError] }, 'shutdown', 'failed'],
]) {
  test(story, () => assert.equal(decisionFor(options, what, attempt).status, status));
}

test('a shutdown is retried with no delay', () => {
  assert.deepEqual(decisionFor({ retryDelay: '1h' }, 'shutdown').delay, [0]);
});

test("a job's option beats its task's, which beats its worker's", () => {
  const worker = { ...POLICY_DEFAULTS, maxAttempts: 2, timeout: 5, retryOnCrash: true };
  const task = taskPolicy(worker, settingsOf(checkTask({ run() {}, maxAttempts: 3, timeout: null })));
  const { maxAttempts, timeout, retryOnCrash } = jobPolicy(task, { maxAttempts: 4 });
  assert.deepEqual([maxAttempts, timeout, retryOnCrash], [4, null, true]);
  assert.deepEqual(decisionFor({ retryDelay: { factor: 3 } }, new Error(), 1, { retryBase: 7 }).delay, {
    base: 7,
    factor: 3,
    cap: 3_600_000,
    min: 0,
    jitter: [0.5, 1],
  });
});

test('a dead job takes errorTtl if it is set, otherwise ttl, and null is forever', () => {
  assert.equal(explicitTtl({ ttl: 1, errorTtl: 2 }, 'completed'), 1);
  assert.equal(explicitTtl({ ttl: 1, errorTtl: null }, 'dead'), Infinity);
  assert.equal(explicitTtl({ ttl: 1 }, 'dead'), 1);
  assert.equal(explicitTtl({ errorTtl: 2 }, 'completed'), undefined);
});

test('under any options, no job outruns maxAttempts and no crash is rerun without retryOnCrash', () => {
  const list = fc.subarray([Error, Upstream, WorkerCrashedError, TaskTimeoutError, 'Error']);
  const options = fc.record(
    {
      maxAttempts: fc.integer({ min: 1, max: 4 }),
      retryOn: list,
      noRetryOn: list,
      retryOnCrash: fc.boolean(),
      retryOnTimeout: fc.boolean(),
    },
    { requiredKeys: ['maxAttempts'] },
  );
  const what = fc.constantFrom(...CAUSES, new Throttled(), new Hopeless(), null);
  holds(
    fc.property(options, what, fc.integer({ min: 1, max: 5 }), (given, failure, attempt) => {
      const { status } = decisionFor(given, failure, attempt);
      const crashed = failure === 'crash' || failure === 'lost';
      if (status !== 'retrying') return assert.equal(status, crashed ? 'crashed' : 'failed');
      assert.ok(attempt < given.maxAttempts && !(failure instanceof Hopeless) && (!crashed || given.retryOnCrash));
    }),
    2000,
  );
});
