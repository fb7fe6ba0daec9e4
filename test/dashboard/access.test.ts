// The keyboard, a phone's width and axe-core.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import axe from 'axe-core';
import { needsBrowser, open, PHONE } from './browser.ts';

test('every view passes axe-core, and fits, on a desktop and on a dark phone', needsBrowser, async (t) => {
  const { app, page, url, link, sees, press } = await open(t, {
    leaf: "() => { console.log('line\\n'.repeat(99)); throw new NoRetryError('one\\ntwo', { cause: new Error('why') }); }",
    flow: "workflow({ run: (_, wf) => wf.run('leaf') })",
    held: "task({ cron: '@daily', run: (_, { progress }) => { progress(40); return never(); } })",
  });
  await app.worker({ logLevel: 'silent', concurrency: 2 });
  await app.run('flow');
  await app.add('held');
  await app.add('absent', {}, { queue: 'other' });
  const check = async (view) => {
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate('axe.run()');
    assert.deepEqual(
      violations.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
      [],
      view,
    );
    const wide =
      "[document.documentElement, ...document.querySelectorAll('.card')].filter((e) => e.scrollWidth > e.clientWidth)";
    assert.equal(await page.evaluate(`${wide}.length`), 0, view);
  };
  for (const [viewport, colorScheme] of [
    [{ width: 1280, height: 800 }, 'light'],
    [PHONE.viewport, 'dark'],
  ] as const) {
    await page.setViewportSize(viewport);
    await page.emulateMedia({ colorScheme });
    for (const [view, text] of [
      ['', 'held #3'],
      ['view=tasks', 'leaf'],
      ['view=tasks&task=leaf', 'Run p95'],
      ['view=jobs', 'flow #1'],
      ['job=1', 'leaf #2'],
      ['job=2', 'Caused by'],
      ['job=3', '40%'],
      ['view=schedules', '@daily'],
      ['view=dead', 'leaf.js'],
    ]) {
      await page.goto(`${url}/?${view}`);
      await sees(text);
      if (view === 'view=dead')
        await press('Show messages', page.getByRole('listitem').first()).then(() => sees('1 different'));
      await check(view);
    }
  }
  await page.evaluate('localStorage.clear()');
  await page.getByLabel('Token').waitFor();
  await check('the form for the token');
  await page.goto(`${url}/?view=dead${new URL(link).hash}`);
  await page.getByLabel('Find a job').fill('#2');
  await page.keyboard.press('Enter');
  await sees('Caused by');
});

test("the focus stays on a worker's job while others flow, and on the status filter", needsBrowser, async (t) => {
  const { app, page, url, sees, region } = await open(t, { a: '(name) => gate(name)' });
  await app.worker();
  const [first] = [await app.add('a', 'first'), await app.add('a', 'second')];
  await page.keyboard.press('Tab');
  await region('Workers')
    .getByRole('link', { name: `a #${first}` })
    .focus();
  app.open('first');
  await sees('no longer here', region('Workers'));
  await page.keyboard.press('Enter');
  await sees(`a #${first} completed`);

  await page.goto(`${url}/?view=jobs`);
  await page.getByLabel('status').focus();
  for (const status of ['pending', 'running']) {
    await page.keyboard.press('ArrowDown');
    await page.waitForURL(({ search }) => search.endsWith(status));
  }
  await sees('a #2');
  assert.equal(await page.evaluate('document.activeElement.name'), 'status');
});
