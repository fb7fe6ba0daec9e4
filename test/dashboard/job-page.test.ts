import assert from 'node:assert/strict';
import { text } from 'node:stream/consumers';
import { test } from 'node:test';
import { needsBrowser, open } from './browser.ts';

test('a wide workflow leads with its failed step, and retrying that resumes it', needsBrowser, async (t) => {
  const { app, page, url, sees, region, press, dialogs } = await open(t, {
    leaf: "(n) => { if (n === 230 && !isOpen('mended')) throw new NoRetryError('no such page'); }",
    inner:
      "workflow({ run: (_, wf) => Promise.all(Array.from({ length: 250 }, (_, n) => wf.run('leaf', n))).then(() => 1) })",
    outer: "workflow({ run: (_, wf) => wf.run('inner') })",
  });
  const id = await app.add('outer');
  await page.goto(`${url}/?job=${id}`);
  await app.worker({ logLevel: 'silent' });
  await sees('249 of 250 steps completed, 1 failed', region('Steps'));
  await sees('failed', page.getByRole('heading', { level: 1 }));
  const first = region('Steps').locator('ol ol > li').nth(1);
  assert.match(await first.innerText(), /^231\s+leaf #\d+\s+failed\s+NoRetryError: no such page$/);
  app.open('mended');
  await first.getByRole('link').click();
  await sees('leaf', page.getByRole('heading', { level: 1 }));
  await press('Retry');
  await sees(`Resumed outer #${id}`);
  assert.match(dialogs.asked[0], /is a step of outer #1\. Resume that workflow\?/);
  await app.job(id, 'completed', ({ status }) => status === 'completed');
});

test('a workflow that is cancelled while it is watched shows true states', needsBrowser, async (t) => {
  const { app, page, url, sees, region } = await open(t, {
    leaf: 'never',
    flow: "workflow({ run: (_, wf) => Promise.all([wf.run('leaf'), wf.sleep('1h')]) })",
  });
  await app.worker({ logLevel: 'silent' });
  const id = await app.add('flow');
  await page.goto(`${url}/?job=${id}`);
  await sees('running', region('Steps'));
  await app.queue.cancel(id);
  for (const state of ['cancelled', 'abandoned']) await sees(state, region('Steps'));
  await sees('Attempt 1 cancelled', region('Attempts'));
});

test('each round of a job that is run again has its own output', needsBrowser, async (t) => {
  const { app, page, url, sees, region, press } = await open(t, {
    a: "() => console.log(isOpen('later') ? 'second' : 'first')",
  });
  await app.worker({ logLevel: 'silent' });
  const { id } = await app.run('a');
  await app.queue.pause();
  app.open('later');
  await page.goto(`${url}/?job=${id}`);
  await press('Run again');
  await sees('No attempt has been made in it yet');
  await app.queue.resume();
  await sees('Attempt 1 of round 2 completed');
  const [latest, earlier] = await region('Attempts').getByRole('listitem').allTextContents();
  assert.match(latest, /Outputsecond\n$/);
  assert.match(earlier, /^Attempt 1 of round 1 no error.*Outputfirst\n$/);
});

test('a long error is folded, output opens at its end, and a large payload is cut', needsBrowser, async (t) => {
  const { app, page, url, sees, region } = await open(t, {
    a: `() => {
      for (let n = 1; n <= 3000; n++) console.log('\\x1b[32mline\\x1b[0m ' + n);
      throw new NoRetryError('\\x1b[31mBuild failed\\x1b[0m\\n  second line\\n' + 'x'.repeat(8000));
    }`,
  });
  await app.worker({ logLevel: 'silent' });
  const payload = { rows: Array.from({ length: 40_000 }, (_, n) => ({ n, name: 'a, {b}: "c"' })) };
  const { id } = await app.run('a', payload);
  await page.goto(`${url}/?job=${id}`);
  await sees(/^NoRetryError: Build failed…$/);
  const boxOf = (title) => region('Attempts').locator('details', { hasText: title }).locator('.text');
  assert.match(await boxOf('Whole message').innerText(), /^Build failed\n {2}second line\nx{8000}$/);
  assert.match(await boxOf('Output').innerText(), /\nline 2999\nline 3000\n?$/);
  const [box, lines] = [await boxOf('Output').boundingBox(), await boxOf('Output').locator('pre').boundingBox()];
  assert.ok(box.height < 400 && Math.abs(lines.y + lines.height - box.y - box.height) < 2);
  const shown = await region('Payload').locator('pre').innerText();
  assert.ok(shown.startsWith(JSON.stringify(payload, undefined, 2).slice(0, 50_000)) && shown.length < 200_000);
  const download = page.waitForEvent('download');
  await page.getByRole('button', { name: 'Download all 1 MB' }).click();
  assert.deepEqual(JSON.parse(await text(await (await download).createReadStream())), payload);
});

test("a workflow's waits for signals are shown, and a delayed job can be run now", needsBrowser, async (t) => {
  const { app, page, url, sees, region, press } = await open(t, {
    flow: `workflow({ async run(_, wf) {
      await wf.waitFor('nudge', { timeout: '1ms' }).catch(() => {});
      return wf.waitFor('approval', { timeout: '1h' });
    } })`,
  });
  await app.worker({ logLevel: 'silent' });
  const id = await app.add('flow', {}, { debounce: { key: 'order 7', wait: '1h' } });
  await page.goto(`${url}/?job=${id}`);
  await sees('order 7');
  await press('Run now');
  for (const text of ['signal nudge timed out', 'signal approval times out in']) await sees(text, region('Steps'));
  await app.queue.signal(id, 'approval', 'granted');
  await sees('"granted"', region('Result'));
});
