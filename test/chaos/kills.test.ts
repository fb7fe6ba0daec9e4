import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { needsLinux } from '../support/needs.ts';
import { childrenOf, project } from '../support/project.ts';
import { SEED } from '../support/property.ts';
import { isAlive, until } from '../support/until.ts';

const CONCURRENCY = 3;
const MAX_ATTEMPTS = 10;
const JOBS_BETWEEN_FAULTS = 400;

// Each run records its start and its end outside the queue.
const recorded = (
  retryOnCrash,
) => `task({ retryOnCrash: ${retryOnCrash}, retryDelay: 0, async run({ kind }, { jobId, attempt }) {
  const run = process.pid + '/' + attempt;
  note('runs', ['start', jobId, run]);
  if (kind === 'slow') await sleep(30);
  if (kind === 'flaky' && attempt === 1) throw new Error('flaky');
  note('runs', ['end', jobId, run]);
  return run;
} })`;

function sample(arbitrary, count, salt) {
  return fc.sample(fc.noBias(arbitrary), { seed: SEED + salt, numRuns: count });
}

/** Every way in which the database and the tasks' own record disagree with the guarantees. */
function audit(jobs, record) {
  const runs = new Map(jobs.map(({ id }) => [id, { start: [], end: [] }]));
  for (const [event, id, run] of record) runs.get(id)[event].push(run);
  return jobs.flatMap(({ id, task, status, attempt, result, errors }) => {
    const { start, end } = runs.get(id);
    const crashes = errors.filter(({ cause }) => cause === 'crash' || cause === 'lost');
    const faults = {
      'ended in the wrong state': status !== (task === 'plain' && crashes.length > 0 ? 'crashed' : 'completed'),
      'completed without that run having ended':
        status === 'completed' && (end.at(-1) !== result || start.at(-1) !== result),
      'ran more often than its attempts say': start.length > attempt || attempt > MAX_ATTEMPTS,
      'ran one attempt twice': new Set(start.map((run) => run.split('/')[1])).size < start.length,
      'has a gap in its history': errors.length !== attempt - (status === 'completed' ? 1 : 0),
      'was retried after a crash': task === 'plain' && crashes.some((crash) => crash.attempt < attempt),
    };
    return Object.keys(faults).flatMap((fault) => (faults[fault] ? [`job ${id} ${fault}`] : []));
  });
}

test('the audit notices a job that ran twice, and one that never ran', () => {
  const job = { id: '1', task: 'plain', status: 'completed', attempt: 1, result: '9/1', errors: [] };
  const run = (name) => [
    ['start', '1', name],
    ['end', '1', name],
  ];
  assert.deepEqual(audit([job], run('9/1')), []);
  assert.ok(audit([job], [...run('8/1'), ...run('9/1')]).includes('job 1 ran one attempt twice'));
  assert.deepEqual(audit([job], []), ['job 1 completed without that run having ended']);
});

for (const [victims, faults] of [
  ['children', Array.from({ length: 40 }, () => 'child')],
  ['children and workers', sample(fc.constantFrom('child', 'worker'), 16, 0)],
]) {
  test(`when ${victims} get SIGKILL at random under load, every job is accounted for`, needsLinux, async (t) => {
    const app = project(t, { plain: recorded(false), safe: recorded(true) });
    const flags = ['--lease', '3s', '--concurrency', `${CONCURRENCY}`, '--max-attempts', `${MAX_ATTEMPTS}`];
    const workers = await Promise.all([app.workerProcess(flags), app.workerProcess(flags)]);
    const kind = fc.oneof({ arbitrary: fc.constant('quick'), weight: 30 }, fc.constant('slow'), fc.constant('flaky'));
    const job = fc.record({ task: fc.constantFrom('plain', 'safe'), payload: fc.record({ kind }) });
    const seen = new Set();
    const acknowledged = [];

    for (const [i, fault] of faults.entries()) {
      const added = await app.queue.addMany(sample(job, JOBS_BETWEEN_FAULTS, i));
      acknowledged.push(...added.map(({ id }) => id));
      const [which, child, moment] = sample(fc.nat(JOBS_BETWEEN_FAULTS / 2), 3, -i);
      await app.job(added[moment].id, 'claimed', ({ attempt }) => attempt > 0);
      const { pid } = workers[which % 2];
      const children = childrenOf(pid);
      for (const each of children) seen.add(each);
      if (fault === 'worker') {
        process.kill(pid, 'SIGKILL');
        workers[which % 2] = await app.workerProcess(flags);
      } else if (children.length > 0) {
        process.kill(children[child % children.length], 'SIGKILL');
      }
    }
    await app.drained();

    const jobs = await app.queue.list({ limit: 100_000 });
    assert.deepEqual(jobs.map(({ id }) => id).reverse(), acknowledged);
    assert.deepEqual(audit(jobs, app.notes('runs')), []);
    const errors = jobs.flatMap(({ task, errors }) => errors.map((error) => ({ task, ...error })));
    const crashes = errors.filter(({ cause }) => cause === 'crash');
    const lost = errors.filter(({ cause }) => cause === 'lost');
    t.diagnostic(`${jobs.length} jobs, ${crashes.length} attempts crashed, ${lost.length} lost`);
    assert.ok(crashes.length <= faults.filter((fault) => fault === 'child').length);
    assert.ok((faults.includes('worker') ? lost : crashes).length > 0, 'no fault hit a job');
    for (const pid of new Set(lost.map(({ args }) => args.pid))) {
      assert.ok(lost.filter(({ task, args }) => task === 'plain' && args.pid === pid).length <= CONCURRENCY);
    }

    for (const { pid } of workers) process.kill(pid, 'SIGTERM');
    for (const { exited } of workers) assert.equal((await exited).exitCode, 0);
    await until('no child is left', () => ![...seen].some(isAlive));
  });
}
