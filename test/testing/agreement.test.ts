import assert from 'node:assert/strict';
import { test } from 'node:test';
import { TestQueue } from 'pg-runner/testing';
import { project } from '../support/project.ts';

const job = (options, body) =>
  `task({ maxAttempts: 3, retryDelay: '1ms', ${options} async run(payload, ctx) { ${body} } })`;

// The task, its job's options, the final status, and the cause of each failed attempt.
const SCENARIOS = {
  succeeds: [job('', 'return payload;'), {}, 'completed', []],
  failsOnce: [job('', 'if (ctx.attempt === 1) throw new Error("once"); return ctx.final;'), {}, 'completed', ['error']],
  alwaysFails: [job('', 'throw "text";'), {}, 'failed', ['error', 'error', 'error']],
  oneShot: [job('', 'throw new Error();'), { maxAttempts: 1 }, 'failed', ['error']],
  noRetry: [job('', 'throw new (class Hopeless extends NoRetryError {})();'), {}, 'failed', ['error']],
  denied: [job('retryOn: [Error], noRetryOn: [TypeError],', 'null.x;'), {}, 'failed', ['error']],
  unlisted: [
    job(
      'retryOn: ["ETIMEDOUT"],',
      'throw Object.assign(new Error(), { code: ctx.attempt === 1 ? "ETIMEDOUT" : "EPERM" });',
    ),
    {},
    'failed',
    ['error', 'error'],
  ],
  timesOut: [job('timeout: "30ms",', 'await never();'), {}, 'failed', ['timeout', 'timeout', 'timeout']],
  blocksTooLong: [
    job('timeout: "30ms", retryOnTimeout: false,', 'for (const end = Date.now() + 90; Date.now() < end; );'),
    {},
    'failed',
    ['timeout'],
  ],
  badResult: [job('', 'return 1n;'), {}, 'failed', ['bad-result']],
  badPayload: [
    job('payload: { "~standard": { validate: () => ({ issues: [{ message: "no" }] }) } },', ''),
    {},
    'failed',
    ['bad-payload'],
  ],
  stepped: [
    job('', 'const first = await ctx.step("a", () => ctx.attempt); if (!ctx.final) throw 1; return first;'),
    {},
    'completed',
    ['error', 'error'],
  ],
  flow: [
    "workflow({ run: async (_, wf) => [await wf.run('failsOnce'), await wf.run('noRetry').catch(() => 'caught')] })",
    {},
    'completed',
    [],
  ],
  unknown: [undefined, {}, 'failed', ['unknown-task']],
};

const summary = ({ status, attempt, maxAttempts, result, errors }) => ({
  ...{ status, attempt, maxAttempts, result },
  errors: errors.map(({ attempt, cause, type }) => ({ attempt, cause, type })),
});

test('a TestQueue, an isolated one and a real worker agree on every scenario', async (t) => {
  const app = project(
    t,
    Object.fromEntries(Object.entries(SCENARIOS).flatMap(([name, [source]]) => (source ? [[name, source]] : []))),
  );
  const queues = [false, true].map((isolate) => new TestQueue({ runners: app.path('runners'), isolate }));
  app.onEnd(() => Promise.all(queues.map((queue) => queue.close())));
  await app.worker({ unknownTaskGrace: 0, pollInterval: '20ms' });
  for (const [name, [, options, status, causes]] of Object.entries(SCENARIOS)) {
    const real = summary(await app.run(name, { n: 1 }, options));
    assert.deepEqual([real.status, real.errors.map(({ cause }) => cause)], [status, causes], name);
    for (const queue of queues) {
      const { id } = await queue.add(name, { n: 1 }, options);
      await queue.processAll();
      assert.deepEqual(summary(await queue.get(id)), real, name);
    }
  }
});
