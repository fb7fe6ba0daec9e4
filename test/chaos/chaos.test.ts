import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsLinux, needsServer } from '../support/needs.ts';
import { SEED } from '../support/property.ts';
import { check } from './checker.ts';
import { compareServers } from './failover.ts';
import { FAULTS } from './faults.ts';
import { runChaos } from './harness.ts';
import { BREAK_RECLAIMING, BREAK_THE_FENCE } from './sql.ts';

const needs = { skip: needsLinux.skip || needsServer.skip };

test('through every kind of fault, each guarantee holds', needs, async (t) => {
  const faults = [...Object.keys(FAULTS), ...Object.keys(FAULTS).reverse()];
  const { violations, statuses, causes, failovers, reruns } = await runChaos(t, { seed: SEED, jobs: 5000, faults });
  t.diagnostic(JSON.stringify({ statuses, causes, failovers, reruns }));
  assert.deepEqual(violations, []);
  assert.ok(statuses.completed > 4000 && causes.lost > 0 && causes.crash > 0 && causes.timeout > 0);
  assert.ok(reruns > 0);
  assert.ok(failovers.lost > 0 && failovers.rewound > 0);
});

test('with the fence broken, the checker sees a finished job change', needs, async (t) => {
  const { violations } = await runChaos(t, {
    seed: SEED,
    jobs: 500,
    faults: ['stop a worker past its lease'],
    sabotage: BREAK_THE_FENCE,
  });
  assert.match(violations.join('\n'), /changed after it had finished/);
});

test('with reclaiming broken, the checker sees a job that never finishes', needs, async (t) => {
  const { violations } = await runChaos(t, {
    seed: SEED,
    jobs: 500,
    faults: ['kill a worker'],
    sabotage: BREAK_RECLAIMING,
    patience: 6000,
  });
  assert.match(violations.join('\n'), /never finished/);
});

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
  failovers: [],
  concurrency: 1,
  leftovers: [],
};

test('the checker notices each kind of violation', () => {
  const lost = [{ round: 1, attempt: 1, cause: 'lost' }];
  const second = { ...job, attempt: 2, result: '9/9/2/0', errors: lost };
  const [start, end] = run('7/8/1/0');
  const overlapping = { jobs: [{ ...second, task: 'rerunnable' }], trace: [start, ...run('9/9/2/0'), end] };
  const shared = { ...job, task: 'shared' };
  const reruns = (length) => Array.from({ length }, (_, at) => run(`7/8/1/${at}`)).flat();
  assert.deepEqual(check(sound), []);
  assert.deepEqual(check({ ...sound, jobs: [shared], trace: reruns(5) }), []);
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
    [{ jobs: [shared], trace: reruns(6) }, 'job 1 had too many free reruns'],
    ...[{ cause: 'timeout' }, { cause: 'memory' }, { cause: 'crash', signal: 'SIGSEGV' }].map((error) => [
      { jobs: [{ ...second, task: 'shared', errors: [{ ...lost[0], ...error }] }] },
      "job 1 paid for another job's fault",
    ]),
    [{ jobs: [{ ...job, status: 'cancelled' }] }, 'job 1 was cancelled unasked'],
    [{ leftovers: ['a process'] }, 'a process was left over'],
  ]) {
    assert.ok(check({ ...sound, ...change }).includes(violation), violation);
  }
});

test('after a failover, the checker allows for the commits that the standby lacked and for no others', () => {
  const state = (status, attempt) => ({ id: '1', status, attempt, startedAt: attempt ? 'then' : null });
  const [pending, running, completed] = [state('pending', 0), state('running', 1), state('completed', 1)];
  const after = (old, promoted, change) =>
    check({ ...sound, failovers: [compareServers(old, promoted, 5n)], ...change });
  const twice = { jobs: [{ ...job, result: '9/9/1/6' }], trace: [...run('7/8/1/0'), ...run('9/9/1/6')] };
  const thrice = { ...twice, trace: [...twice.trace, ...run('9/9/1/7')] };
  const restored = { jobs: [{ ...job, attempt: 2, result: '7/8/2/1' }], trace: [...run('7/8/1/0'), ...run('7/8/2/1')] };
  const tooOften = ['job 1 ran more often than its attempts say'];

  assert.deepEqual(after([completed], [], { jobs: [] }), []);
  assert.deepEqual(after([completed], [pending], { jobs: [] }), ['job 1 was lost', 'job 1 ran, but is not stored']);
  assert.deepEqual(after([completed], [], {}), ['the id 1 was issued twice']);
  assert.deepEqual(after([completed], [pending], twice), []);
  assert.deepEqual(after([completed], [running], twice), []);
  assert.deepEqual(after([state('running', 2)], [pending], restored), []);
  assert.deepEqual(after([state('running', 2)], [state('retrying', 1)], restored), ['job 1 has a gap in its history']);
  assert.deepEqual(after([completed], [pending], thrice), tooOften);
  assert.deepEqual(after([running], [running], twice), tooOften);
  assert.deepEqual(after([completed], [completed], twice), tooOften);
  assert.deepEqual(after([completed], [running], { jobs: [{ ...job, status: 'running' }] }), ['job 1 never finished']);
});
