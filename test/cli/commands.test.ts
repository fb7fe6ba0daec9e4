import assert from 'node:assert/strict';
import { test } from 'node:test';
import { freePort } from '../support/postgres.ts';
import { DATABASE_URL, project } from '../support/project.ts';

const TASKS = {
  double: '({ n }) => n * 2',
  fails:
    "task({ timeout: '30s', run() { if (!isOpen('mended')) throw new NoRetryError('\\x1b]0;title\\x07 \\x9b no'); } })",
};

test('enqueue, start --once, list, show, stats and retry agree with each other', async (t) => {
  const app = project(t, TASKS);
  const out = async (...args) => (await app.cli(args)).stdout;
  assert.equal(await out('enqueue', 'double', '{"n":2}', '--max-attempts', '3', '--timeout', 'none'), '1');
  assert.deepEqual(JSON.parse(await out('enqueue', 'fails', '--json')), { id: '2' });
  await out('enqueue', 'double', '--delay', '1h');
  const started = await app.cli(['start', '--once']);
  assert.equal(started.exitCode, 0);
  assert.ok(
    started.stdout
      .split('\n')
      .map((line) => JSON.parse(line))
      .some(({ jobId, msg }) => jobId === '1' && msg === 'completed'),
  );

  assert.deepEqual(
    JSON.parse(await out('jobs', 'show', '1', '--json')),
    JSON.parse(JSON.stringify(await app.queue.get('1'))),
  );
  assert.deepEqual(
    JSON.parse(await out('jobs', 'list', '--json', '--status', 'DEAD')).map(({ id }) => id),
    ['2'],
  );
  assert.match(
    await out('jobs', 'list'),
    /^ID +TASK +STATUS.*\n3 +double +pending.*\n2 +fails +failed.*NoRetryError.*\n1 +double +completed +1\/3 .* 4$/,
  );
  assert.match(await out('jobs', 'show', '2'), /Attempt 1 \(error\) at .*\n +NoRetryError: .*\n +at .*fails\.js:\d+/);
  assert.match(await out('stats'), /pending +1\n(.*\n)*completed +1\nfailed +1\n/);
  for (const command of [
    ['jobs', 'show', '2'],
    ['jobs', 'list'],
    ['jobs', 'list', '--json'],
  ]) {
    assert.doesNotMatch(await out(...command), /(?!\n)\p{Cc}/u);
  }

  app.open('mended');
  const mixed = await app.cli(['jobs', 'retry', '1', '2', '99']);
  assert.equal(mixed.exitCode, 1);
  assert.match(mixed.stderr, /Job 1 is completed.*\n.*no job 99.*\nRetried 1 job$/);
  await app.cli(['start', '--once']);
  assert.deepEqual(JSON.parse(await out('jobs', 'retry', '--status', 'completed', '--force', '--at', '1h', '--json')), {
    retried: 2,
  });
});

test('enqueue --wait prints the result, or the error with exit 1, and a mistyped task gets a warning', async (t) => {
  const app = project(t, TASKS);
  await app.worker();
  const [good, bad] = await Promise.all([
    app.cli(['enqueue', 'double', '{"n":21}', '--wait']),
    app.cli(['enqueue', 'fails', '--wait']),
  ]);
  assert.deepEqual([good.exitCode, good.stdout, good.stderr, bad.exitCode, bad.stdout], [0, '42', '', 1, '']);
  assert.match(bad.stderr, /^Job \d failed: NoRetryError/);
  assert.equal(
    (await app.cli(['enqueue', 'double', '--file', '-', '--wait'], { input: '{"n":1}\n{"n":2}' })).stdout,
    '2\n4',
  );
  assert.match((await app.cli(['enqueue', 'duble'])).stderr, /The nearest is "double"/);
});

test("tasks lists the folder's modules before any worker has run, and says why one does not load", async (t) => {
  const app = project(t, { ...TASKS, broken: 'nothing()' });
  const { stdout, stderr } = await app.cli(['tasks']);
  assert.match(stdout, /\nbroken +- .*\ndouble +20 +5m +stop .*\nfails +20 +30s /);
  assert.match(stderr, /broken\.js does not load\. ReferenceError: nothing is not defined/);
  await app.worker();
  const elsewhere = project(t);
  const listed = JSON.parse((await elsewhere.cli(['tasks', '--json', '--schema', app.schema])).stdout);
  assert.deepEqual(
    listed.map(({ name }) => name),
    ['broken', 'double', 'fails'],
  );
});

test('a flag beats a variable, which beats runner.config.ts', async (t) => {
  const app = project(t);
  app.write('jobs/limit.js', 'export default (_, { maxAttempts }) => maxAttempts;');
  app.write(
    'runner.config.ts',
    `const maxAttempts: number = 3; export default { runners: 'jobs', maxAttempts, databaseUrl: '${DATABASE_URL}' };`,
  );
  const limit = async (flags, variables) => {
    const id = await app.add('limit');
    await app.cli(['start', '--once', ...flags], {
      env: { DATABASE_URL: undefined, ...variables },
      cwd: app.path('runners'),
    });
    return (await app.queue.get(id)).result;
  };
  assert.equal(await limit([], {}), 3);
  assert.equal(await limit([], { RUNNER_MAX_ATTEMPTS: '4' }), 4);
  assert.equal(await limit(['--max-attempts', '5'], { RUNNER_MAX_ATTEMPTS: '4' }), 5);
  app.write('runner.config.ts', 'export default { concurency: 3 };');
  assert.match(
    (await app.cli(['stats'])).stderr,
    /runner\.config\.ts: Unknown option "concurency". The nearest is "concurrency"/,
  );
});

test('switches reach the retry policy, and a variable set to false does not switch one on', async (t) => {
  const app = project(t, { dies: '() => process.exit(1)', hangs: '() => never()' });
  const attempts = async (task, flags, env = {}) => {
    const id = await app.add(task, {}, { maxAttempts: 2, retryDelay: 0, timeout: task === 'hangs' ? '10ms' : '1m' });
    await app.cli(['start', '--once', '--concurrency', '1', ...flags], { env });
    return (await app.queue.get(id)).attempt;
  };
  assert.equal(await attempts('dies', [], { RUNNER_RETRY_ON_CRASH: 'false' }), 1);
  assert.equal(await attempts('dies', ['--retry-on-crash']), 2);
  assert.equal(await attempts('hangs', []), 2);
  assert.equal(await attempts('hangs', ['--no-retry-on-timeout']), 1);
});

test("a user's mistake gets its cause, the right exit code, no stack trace and no password", async (t) => {
  const app = project(t);
  const closed = `postgres://app:hunter2@127.0.0.1:${await freePort()}/jobs`;
  for (const [args, exitCode, message] of [
    [['strat'], 2, /unknown command 'strat'.*Did you mean start/s],
    [['start', '--concurency', '2'], 2, /Did you mean --concurrency/],
    [['start', '--concurrency', 'many'], 2, /--concurrency must be a whole number from 1 to 1024, but got 'many'/],
    [['start', '--timeout', '30'], 2, /--timeout must be a duration with a unit/],
    [['start', '--runners', 'nowhere'], 1, /no runners folder at/],
    [['start', `--databse-url=${closed}`], 2, /unknown option/],
    [
      ['start', '--database-url', closed],
      1,
      /Cannot connect to postgres:\/\/app@127\.0\.0\.1:\d+\/jobs: .*ECONNREFUSED/,
    ],
    [['stats', '--database-url', closed.replace('hunter2', 'hunter2/#')], 2, /URL cannot be used/],
    [['enqueue'], 2, /missing required argument 'task'/],
    [['enqueue', 'a', '{n:1}'], 2, /payload is not valid JSON/],
    [['enqueue', 'a', '{"id":9007199254740993}'], 2, /payload\.id is a number that a double cannot hold/],
    [['enqueue', 'a', '--run-at', '2030-01-01 09:00'], 2, /--run-at must be a date since 1970 with its zone/],
    [['enqueue', 'a', '--file', 'nothing.jsonl'], 1, /Cannot read nothing\.jsonl: ENOENT/],
    [['jobs', 'show', 'abc'], 2, /must be a job id/],
    [['jobs', 'show', '7'], 1, /There is no job 7/],
    [['jobs', 'retry'], 2, /either job ids, or --status/],
    [['tasks', 'forget', 'nobody'], 1, /No worker has had a task "nobody"/],
  ]) {
    const result = await app.cli(args);
    assert.deepEqual([result.exitCode, result.stdout], [exitCode, ''], args.join(' '));
    assert.match(result.stderr, message);
    assert.doesNotMatch(result.stderr, /\n +at |hunter2/);
  }
  assert.deepEqual(await app.queue.list(), []);
});
