import assert from 'node:assert/strict';
import { test } from 'node:test';
import { until } from '../support/until.ts';
import { needsBrowser, open } from './browser.ts';

const MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>';

test('the overview shows what workers are doing, and pauses and resumes a queue', needsBrowser, async (t) => {
  const { app, page, url, sees, region, press } = await open(t, {
    quick: '() => 1',
    held: "() => gate('go')",
    nightly: "task({ cron: '30 2 * * *', run() {} })",
  });
  await page.goto(url);
  await sees('No worker is running');
  await app.worker({ concurrency: 2 });
  await app.queue.addMany(Array(100).fill({ task: 'quick' }));
  const id = await app.add('held', {}, { queue: 'mail' });
  await sees(`held #${id}`, region('Workers'));
  await sees(/^in \d/, region('Schedules'));
  await sees('100', page.getByRole('link', { name: 'completed' }));
  await page.getByRole('img', { name: /^Completed: [\d.]*[1-9]/ }).waitFor();

  const mail = page.getByRole('row', { name: 'mail' });
  await press('Pause', mail);
  await sees('paused', mail);
  assert.equal((await app.queue.queues()).find(({ name }) => name === 'mail').paused, true);
  await press('Resume', mail);
  await until('it is resumed', async () => !(await app.queue.queues()).some(({ paused }) => paused));
});

test('dead letters are grouped by task and error, and a group is retried or purged alone', needsBrowser, async (t) => {
  const { app, page, url, sees, press } = await open(t, {
    a: "({ message }) => { if (!isOpen('mended')) throw new NoRetryError(message); }",
  });
  await page.goto(`${url}/?view=dead`);
  await sees('No job is dead');
  await app.worker({ logLevel: 'silent' });
  const messages = [
    ...Array.from({ length: 250 }, (_, n) => `row ${n} is bad`),
    ...Array(3).fill('no "such" \0 user'),
    'it answered 404',
    'it answered 503',
  ];
  await app.queue.addMany(messages.map((message) => ({ task: 'a', payload: { message } })));
  await app.drained();
  app.open('mended');
  await page.reload();
  const group = (text) => page.getByRole('listitem').filter({ hasText: text });
  await group('row 249 is bad').getByText('250', { exact: true }).waitFor();
  assert.equal(await page.getByRole('listitem').count(), 4);
  await press('Purge', group('no "such"'));
  await sees('Purged 3 jobs');
  await press('Retry', group('is bad'));
  await sees('Retried 250 jobs');
  const { completed, failed } = await app.drained();
  assert.deepEqual([completed, failed], [250, 2]);
});

test("a job's page has its timeline, keeps its text as text, and retries and cancels it", needsBrowser, async (t) => {
  const run =
    "async ({ text }, ctx) => { console.log(text); ctx.progress({ percent: 40, message: text }); if (isOpen('hang')) await never(); throw new Error(text); }";
  const { app, page, url, sees, region, press } = await open(t, { a: run });
  await app.worker({ maxAttempts: 2, retryBase: '1ms' });
  const { id } = await app.run('a', { text: MARKUP }, { key: MARKUP, queue: MARKUP });
  await page.goto(`${url}/?job=${id}`);
  for (const text of ['Attempt 2', `Error: ${MARKUP}`, /at .*runners\/a\.js/, /peak \d+ MB/])
    await sees(text, region('Attempts'));
  await sees('40%', region('Progress'));
  await sees('onerror', region('Payload'));
  for (const view of ['?view=jobs', '?view=dead', '', `?job=${id}`]) {
    await page.goto(`${url}/${view}`);
    await sees('<b>bold</b>');
    assert.equal(await page.locator('main img, main b').count(), 0);
  }
  app.open('hang');
  await press('Retry');
  await sees('running', page.getByRole('heading', { level: 1 }));
  await press('Cancel');
  await sees('JobCancelledError', region('Attempts'));
});

test('a workflow shows its steps as a tree', needsBrowser, async (t) => {
  const { app, page, url, sees, region } = await open(t, {
    leaf: '() => "done"',
    inner: "workflow({ run: (_, wf) => wf.run('leaf') })",
    outer: "workflow({ async run(_, wf) { await wf.run('inner'); await wf.sleep('1h'); } })",
  });
  await app.worker();
  const id = await app.add('outer');
  await app.job(id, 'waiting', ({ status }) => status === 'waiting');
  await page.goto(`${url}/?job=${id}`);
  await sees('sleep ends in', region('Steps'));
  await region('Steps').locator('ol ol').getByRole('link', { name: 'leaf' }).click();
  await sees('"done"', region('Result'));
});

test('filters live in the URL, and the keyboard reaches everything', needsBrowser, async (t) => {
  const { app, page, url, sees } = await open(t, {});
  await page.goto(`${url}/?view=jobs`);
  await sees('There are no jobs yet');
  const [mail] = [await app.add('mail'), await app.add('report')];
  await page.getByLabel('task').fill('mail');
  await page.keyboard.press('Enter');
  await page.getByLabel('status').selectOption('pending');
  await page.reload();
  await sees(`mail #${mail}`);
  assert.deepEqual(
    [new URL(page.url()).search, await page.getByRole('row').count()],
    ['?view=jobs&status=pending&task=mail', 2],
  );
  await page.goBack();
  await page.goBack();
  await sees('report #');

  await page.locator('h1').click();
  await page.keyboard.press('/');
  await page.keyboard.type(`${mail}\n`);
  await sees('It has not run yet');
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  assert.equal((await app.finished(mail)).status, 'cancelled');
  await page.goto(`${url}/?job=999`);
  await sees('There is no job 999', page.getByRole('alert'));
});

test(
  'on a dark phone it asks for its token, fits, switches theme, and says when it is cut off',
  needsBrowser,
  async (t) => {
    const token = 'sixteen-letters-or-more';
    const phone = {
      viewport: { width: 360, height: 740 },
      colorScheme: 'dark',
      env: { RUNNER_DASHBOARD_TOKEN: token },
    };
    const { app, page, url, sees, press } = await open(
      t,
      { ['long-'.repeat(20)]: "() => { throw new NoRetryError('x'.repeat(500)); }" },
      phone,
    );
    await app.worker();
    const { id } = await app.run('long-'.repeat(20), 'y'.repeat(500), { queue: 'q'.repeat(100) });
    await page.goto(url);
    for (const [given, answer] of [
      ['wrong', 'That was not it'],
      ['x'.repeat(50_000), 'That was not it'],
      [token, 'Failed attempts'],
    ]) {
      await page.getByLabel('Token').fill(given);
      await press('Open');
      await sees(answer);
    }
    for (const [view, text] of [
      ['?view=jobs', 'long-'],
      ['?view=dead', 'xxx'],
      [`?job=${id}`, 'yyy'],
      ['', 'qqq'],
    ]) {
      await page.goto(`${url}/${view}`);
      await sees(text);
      const overflowing = await page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('.card')].filter((e) => e.scrollWidth > e.clientWidth).length",
      );
      assert.equal(overflowing, 0, view);
    }
    const background = () => page.evaluate('getComputedStyle(document.body).backgroundColor');
    const dark = await background();
    await press('Switch between light and dark');
    await page.reload();
    assert.deepEqual([dark, await background()], ['rgb(15, 18, 24)', 'rgb(245, 246, 248)']);
    await sees('Queues');
    await page.context().setOffline(true);
    await sees('cannot be reached', page.getByRole('alert'));
  },
);

test('schedules made at run time are listed a page at a time', needsBrowser, async (t) => {
  const { app, page, sees } = await open(t, {});
  for (let n = 100; n <= 200; n++) await app.queue.schedule(`tenant ${n}`, { task: 'report', cron: '@daily' });
  await page.getByRole('link', { name: 'made at run time' }).click();
  await sees('tenant 199');
  await page.getByRole('link', { name: 'More' }).click();
  await sees('tenant 200');
  assert.equal(await page.getByRole('row').count(), 2);
});
