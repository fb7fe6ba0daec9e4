import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { payloadFromText } from '../../../dist/job/json/parse.js';
import { project } from '../../support/project.ts';
import { anyJson, SEED } from '../../support/property.ts';

async function inSql(t, tasks = {}) {
  const app = project(t, tasks);
  await app.queue.stats();
  const enqueue = async (args, values?) => (await app.sql(`select runner.enqueue(${args}) as id`, values))[0].id;
  return { app, enqueue };
}

test('a trigger enqueues in its own transaction, and wakes a worker', async (t) => {
  const { app } = await inSql(t, { welcome: '(user) => user' });
  await app.worker({ pollInterval: '1h' });
  await app.sql(`create table runner.users (name text, age integer);
    create function runner.welcome() returns trigger language plpgsql as $$
      begin perform runner.enqueue('welcome', row_to_json(new)); return new; end $$;
    create trigger welcome after insert on runner.users for each row execute function runner.welcome()`);
  await app.sql("begin; insert into runner.users values ('gone', 1); rollback");
  await app.sql("insert into runner.users values (E'Zoë\\n', 30)");
  await app.drained();
  assert.deepEqual(
    (await app.queue.list()).map(({ result }) => result),
    [{ name: 'Zoë\n', age: 30 }],
  );
});

test('it stores what the library stores for the same options', async (t) => {
  const { app, enqueue } = await inSql(t);
  const stored = async (id) =>
    app.sql(
      `select task, queue, priority, options, ttl, error_ttl, payload::jsonb, status,
         case when run_at > '2100-01-01' then run_at::text else (run_at - created_at)::text end as due
       from runner.jobs where id = $1`,
      [id],
    );
  for (const [args, payload, options] of [
    ["'a'"],
    ["'a', null"],
    [
      `'a', E'{\\r\\n"n":\\t1}', queue => 'mail', priority => -3, key => 'k'`,
      { n: 1 },
      { queue: 'mail', priority: -3, key: 'k' },
    ],
    ["'a', jsonb_build_array(1), delay => '5m', max_attempts => 3", [1], { delay: '5m', maxAttempts: 3 }],
    ["'a', 7, run_at => '2130-01-31 09:00+01'", 7, { runAt: '2130-01-31T08:00:00Z' }],
    [
      "'a', '7', run_at => timestamptz '2130-01-31 08:00Z', ttl => '1y'",
      7,
      { runAt: '2130-01-31T08:00:00Z', ttl: '1y' },
    ],
    [
      "task => 'a', timeout => 'none', retry_delay => '500ms, 1.5h', ttl => '7d', error_ttl => 'inherit'",
      undefined,
      { timeout: null, retryDelay: ['500ms', '1.5h'], ttl: '7d', errorTtl: 'inherit' },
    ],
  ]) {
    assert.deepEqual(await stored(await enqueue(args)), await stored(await app.add('a', payload, options)), args);
  }
  assert.equal(
    await enqueue(`'a', '{"b": 2, "a": 1}', is_unique => true`),
    await app.add('a', { a: 1, b: 2 }, { unique: true }),
  );
  assert.equal(await enqueue("'a', unique_key => 'k'"), await app.add('a', 1, { unique: 'k' }));
});

test('it refuses what the library refuses, with the cause', async (t) => {
  const { app, enqueue } = await inSql(t);
  for (const [args, why] of [
    ["''", /task must be a name/],
    ['null', /task must be a name/],
    ["E'a\\n'", /no control characters/],
    ["'a', '{oops'", /invalid input syntax for type json/],
    ["'a', repeat('[', 201) || repeat(']', 201)", /limit of 200 levels/],
    ["'a', to_json(repeat('x', 17000000))", /limit of 16 MB/],
    ["'a', priority => 40000", /priority must be a whole number from -32768/],
    ["'a', max_attempts => 1.5", /max_attempts must be a whole number/],
    ["'a', timeout => '30'", /timeout must be a duration with a unit/],
    ["'a', timeout => '0'", /timeout must be from 1ms/],
    ["'a', retry_delay => ''", /retry_delay must be a duration/],
    ["'a', delay => '-1h'", /delay must be from 0ms to 100 years/],
    ["'a', run_at => '2030-01-31 09:00'", /run_at must be a date since 1970 with its zone/],
    ["'a', '{}', run_at => '2030-01-31'", /with its zone/],
    ["'a', '{}', run_at => timestamp '2030-01-31 09:00'", /with its zone/],
    ["'a', '{}', run_at => date '2030-01-31'", /with its zone/],
    ["'a', '{}', run_at => 'infinity'::timestamptz", /run_at must be a date/],
    ["'a', run_at => '2030-01-31T09:00Z', delay => '1s'", /not both/],
    ["'a', key => repeat('k', 201)", /key must be a name/],
  ]) {
    await assert.rejects(enqueue(args), why, args);
  }
  assert.deepEqual(await app.queue.list(), []);
  await enqueue("'a', repeat('[', 200) || repeat(']', 200)");
});

test('a payload comes back as it went in, or is refused, just as on the command line', async (t) => {
  const { app, enqueue } = await inSql(t);
  const integers = fc.sample(fc.bigInt({ min: 2n ** 52n, max: 2n ** 56n }), { seed: SEED, numRuns: 60 }).map(String);
  const values = fc.sample(anyJson, { seed: SEED, numRuns: 100 }).map((value) => JSON.stringify(value, undefined, 1));
  for (const text of [
    ...integers,
    ...values,
    `${2n ** 56n - 8n}`,
    '[1e30]',
    '1e999',
    `${2n ** 80n}`,
    `-${2n ** 80n + 1n}`,
    '9007199254740993.5',
  ]) {
    const viaLibrary = await Promise.resolve(text)
      .then(payloadFromText)
      .then(JSON.parse, () => 'refused');
    const viaSql = await enqueue("'a', $1", [text]).then(
      async (id) => (await app.queue.get(id)).payload,
      () => 'refused',
    );
    assert.deepEqual(viaSql, viaLibrary, text);
  }
});

test('a large number is refused, by name, unless its task would get the same digits', async (t) => {
  const { app, enqueue } = await inSql(t);
  await assert.rejects(
    enqueue("'a', jsonb_build_object('id', 1970670598291982336)"),
    /digit for digit \(send others as strings\), but got '1970670598291982336'/,
  );
  const refused = ['1.970670598291982336e18', '1970670598291982336.0', '9007199254740991.5', '9007199254740992.5'];
  for (const number of [...refused, '99999999999999990000000', '1.7976931348623158e308', '-1e999'])
    await assert.rejects(enqueue("'a', $1", [`{"ids":[${number}]}`]), /digit for digit/, number);
  const accepted = ['9007199254740991.2', '9007199254740992', '-1970670598291982300', '1e23', '1.7976931348623157e308'];
  for (const number of accepted)
    assert.equal((await app.queue.get(await enqueue("'a', $1", [number]))).payload, Number(number));

  // Just past 2^53, many of the shortest spellings lie halfway between two doubles.
  const large = fc.oneof(...[2 ** 60, Number.MAX_VALUE].map((max) => fc.double({ min: 2 ** 53, max, noNaN: true })));
  const doubles = fc.sample(large, { seed: SEED, numRuns: 20_000 });
  const wrong = await app.sql(
    `select exact from unnest($1::numeric[], $2::numeric[]) as given (exact, printed)
     where runner.javascript_number(exact) is distinct from printed`,
    [doubles.map((double) => `${BigInt(double)}`), doubles.map(String)].map((list) =>
      list.filter((_, i) => doubles[i] < Number.MAX_VALUE),
    ),
  );
  assert.deepEqual(wrong, []);
});
