import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { dashboardOf } from '../support/dashboard.ts';
import { project } from '../support/project.ts';
import { SEED } from '../support/property.ts';

const idsOf = (jobs) => jobs.map(({ id }) => id);

test("a search matches a payload, an error's message, a task's name or a key, and nothing else", async (t) => {
  const app = project(t, {
    'mail/Welcome': '() => "only in the result"',
    a: `() => { throw new NoRetryError('Card "Größe" 100% declined\\0', { cause: new Error('Upstream said no') }); }`,
  });
  await app.worker({ logLevel: 'silent' });
  const mail = await app.run('mail/Welcome', { order: 'ORD-77' }, { key: 'Acme' });
  const failed = await app.run('a', { padding: 'x'.repeat(5000), note: 'ÉCOLE' });
  const waiting = { id: await app.add('a', { order: 'ord-78', n: 41 }, { delay: '1h', queue: 'elsewhere' }) };
  for (const [search, ...expected] of [
    ['ord-7', waiting, mail],
    ['"n":41', waiting],
    ['l/wel', mail],
    ['ACM', mail],
    ['école', failed],
    ['"GRÖßE" 100%', failed],
    ['upstream said', failed],
    ...['only in the result', 'runners/a.js', 'causedBy', 'elsewhere', 'ord_7', 'o%7', 'ord.7', 'ecole'].map((text) => [
      text,
    ]),
  ] as [string, ...unknown[]][]) {
    assert.deepEqual(idsOf(await app.queue.list({ search })), idsOf(expected), search);
    // Beside another filter, it is another statement.
    const finished = expected.filter((job) => job !== waiting);
    assert.deepEqual(idsOf(await app.queue.list({ search, queue: 'default' })), idsOf(finished), search);
  }
  await assert.rejects(app.queue.list({ search: '' }), /search must be text of 1 to 1,000 characters/);
  assert.equal((await app.queue.stats({ search: 'ord-7' })).pending, 1);
  assert.equal(await app.queue.cancelAll({ search: 'ORD-7' }), 1);
  assert.equal(await app.queue.purge({ search: 'declined' }), 1);
  assert.deepEqual(
    JSON.parse((await app.cli(['jobs', 'retry', '--status', 'cancelled', '--search', '78', '--json'])).stdout),
    {
      retried: 1,
    },
  );
});

test('any text is found in a payload as plain text, in any letter case', async (t) => {
  const app = project(t);
  const text = fc.string({ unit: fc.constantFrom(...'aBäÖяЖ😀%_\\"\'.*[]()^$|{}+?\n\t '), minLength: 1, maxLength: 6 });
  const texts = fc.sample(text, { seed: SEED, numRuns: 60 });
  const added = await app.queue.addMany(texts.map((each) => ({ task: '1', payload: [each] })));
  for (const search of texts) {
    const has = (whole: string) => whole.toLowerCase().includes(search.toLowerCase());
    const found = idsOf(await app.queue.list({ search: search.toUpperCase(), limit: 100 }));
    for (const [i, each] of texts.entries()) {
      const json = JSON.stringify([each]);
      if (has(each)) assert.ok(found.includes(added[i].id), search);
      else if (!has(json) && !json.toLowerCase().includes(JSON.stringify(search).slice(1, -1).toLowerCase()))
        assert.ok(!found.includes(added[i].id), search);
    }
  }
});

test('a long history is searched in slices, which find each match once', async (t) => {
  const app = project(t);
  const isMatch = (n: number) => n % 997 === 0 || (n > 10_997 && n < 11_003);
  const added = await app.queue.addMany(
    Array.from({ length: 12_000 }, (_, n) => ({ task: 'a', payload: (isMatch(n) ? 'needle' : 'hay').padEnd(n % 300) })),
  );
  const expected = idsOf(added.filter((_, n) => isMatch(n))).reverse();
  assert.deepEqual(idsOf(await app.queue.list({ search: 'needle' })), expected);
  assert.deepEqual(
    idsOf(await app.queue.list({ search: 'needle', before: expected[1], limit: 7 })),
    expected.slice(2, 9),
  );
  const { stdout } = await app.cli(['jobs', 'list', '--search', 'NEEDLE']);
  assert.deepEqual(stdout.match(/^\S+/gm), ['ID', ...expected]);
  const { items, looked, next } = await (await dashboardOf(app)).api('jobs?search=needle');
  assert.deepEqual(
    idsOf(items),
    expected.filter((id) => Number(id) >= Number(next)),
  );
  assert.ok(looked >= 1000);
});
