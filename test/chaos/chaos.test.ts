import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsLinux, needsServer } from '../support/needs.ts';
import { SEED } from '../support/property.ts';
import { check } from './checker.ts';
import { FAULTS } from './faults.ts';
import { runChaos } from './harness.ts';

const needs = { skip: needsLinux.skip || needsServer.skip };

test('through every kind of fault, each guarantee holds', needs, async (t) => {
  const faults = [...Object.keys(FAULTS), ...Object.keys(FAULTS).reverse()];
  const { violations, statuses, causes } = await runChaos(t, { seed: SEED, jobs: 5000, faults });
  t.diagnostic(JSON.stringify({ statuses, causes }));
  assert.deepEqual(violations, []);
  assert.ok(statuses.completed > 4000 && causes.lost > 0 && causes.crash > 0 && causes.timeout > 0);
});

test('with the fence broken, the checker sees a finished job change', needs, async (t) => {
  const sabotage = `do $$ begin
    execute regexp_replace(pg_get_functiondef('runner.complete_jobs'::regproc), 'and [^ ]*live_token[^;]*', '');
  end $$`;
  const { violations } = await runChaos(t, {
    seed: SEED,
    jobs: 500,
    faults: ['stop a worker past its lease'],
    sabotage,
  });
  assert.match(violations.join('\n'), /changed after it had finished/);
});

test('with reclaiming broken, the checker sees a job that never finishes', needs, async (t) => {
  const sabotage = `create function runner.skip() returns trigger language plpgsql as $$ begin return null; end $$;
    create trigger skip before update on runner.workers for each row when (new.epoch is null) execute function runner.skip()`;
  const { violations } = await runChaos(t, {
    seed: SEED,
    jobs: 500,
    faults: ['kill a worker'],
    sabotage,
    patience: 6000,
  });
  assert.match(violations.join('\n'), /never finished/);
});

test('the checker notices each kind of violation', () => {
  const job = {
    id: '1',
    task: 'plain',
    key: 'k',
    payload: { kind: 'quick', serial: 0 },
    status: 'completed',
    attempt: 1,
    round: 1,
    result: '7/8/1/0',
    parentId: null,
    workerId: 1,
    errors: [],
  };
  const run = (name, id = '1') => [
    ['start', id, name],
    ['end', id, name],
  ];
  const sound = {
    jobs: [job],
    trace: run('7/8/1/0'),
    acknowledged: new Map([['1', 0]]),
    changed: [],
    cancelled: new Set(),
    stops: [],
    concurrency: 1,
    leftovers: [],
  };
  const lost = [{ round: 1, attempt: 1, cause: 'lost' }];
  const second = { ...job, attempt: 2, result: '9/9/2/0', errors: lost };
  const [start, end] = run('7/8/1/0');
  const overlapping = { jobs: [{ ...second, task: 'rerunnable' }], trace: [start, ...run('9/9/2/0'), end] };
  assert.deepEqual(check(sound), []);
  assert.deepEqual(check({ ...sound, ...overlapping, stops: [{ pid: 7, from: 0n, to: 1n }] }), []);
  for (const [change, violation] of [
    [{ jobs: [] }, 'job 1 was lost'],
    [{ trace: [start] }, 'job 1 completed without that run having ended'],
    [{ trace: [0, 1, 2, 3].flatMap((at) => run(`7/8/1/${at}`)) }, 'job 1 ran more than maxAttempts times'],
    [{ jobs: [second], trace: [start, ...run('9/9/2/0')] }, 'job 1 ran again after a crash'],
    [overlapping, 'job 1 had two attempts at once'],
    [
      { jobs: ['1', '2'].map((id) => ({ ...job, id, task: 'limited' })), trace: [start, ...run('9/9/1/0', '2'), end] },
      'key k went over its limit',
    ],
    [
      { jobs: ['1', '2'].map((id) => ({ ...job, id, status: 'crashed', errors: lost })) },
      'worker 1 left 2 default jobs crashed',
    ],
    [{ jobs: [{ ...job, status: 'cancelled' }] }, 'job 1 was cancelled unasked'],
    [{ leftovers: ['a process'] }, 'a process was left over'],
  ]) {
    assert.ok(check({ ...sound, ...change }).includes(violation), violation);
  }
});
