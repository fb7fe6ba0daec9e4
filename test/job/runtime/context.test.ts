import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Context } from '../../../src/job/runtime/context.ts';
import { needsProgram } from '../../support/needs.ts';
import { project } from '../../support/project.ts';

test('a spread of ctx is a whole context', async (t) => {
  const app = project(t, {
    next: '() => 1',
    spreads: `async (_, original) => {
      const ctx = { ...original, tenant: 'acme' };
      ctx.log.info('from the copy');
      ctx.progress(50);
      ctx.enqueue('next');
      (await import('node:fs')).writeFileSync(ctx.tmpDir + '/file', '');
      return [await ctx.step('one', () => 1), ctx.signal === original.signal, ctx.tmpDir === original.tmpDir, ctx.attempt];
    }`,
    snoozes: "(_, { attempt, ...rest }) => rest.snooze('1h')",
  });
  await app.worker();
  assert.deepEqual((await app.run('spreads')).result, [1, true, true, 1]);
  await app.logged(/from the copy/);
  assert.equal((await app.drained()).completed, 2);
  const id = await app.add('snoozes');
  assert.deepEqual((await app.job(id, 'snoozed', ({ runAt }) => runAt > Date.now() + 60_000)).errors, []);
});

test('in a sandbox a spread has the folders that are granted', needsProgram('bwrap'), async (t) => {
  const app = project(t);
  app.write('uploads/a.txt', '');
  app.write(
    'runners/untrusted/a.js',
    'export default (_, ctx) => Object.keys({ ...ctx }).filter((key) => /Dir/.test(key));',
  );
  await app.worker({ sandbox: { 'untrusted/a': { input: app.path('uploads') } } });
  assert.deepEqual((await app.run('untrusted/a')).result, ['tmpDir', 'inputDir']);
});

test('every member is in a spread, and no folder is made by logging, listing or freezing a context', () => {
  let folders = 0;
  const host = {
    sandbox: { input: '/in', output: '/out' },
    logger: () => ({}),
    store: () => ({}),
    makeTmpDir: () => `/${++folders}`,
  };
  const ctx = Context.forTask(new Context('a', { id: '1', token: 1, attempt: 1, maxAttempts: 2, payload: '{}' }, host));
  Object.freeze(ctx);
  const members = Object.entries(Object.getOwnPropertyDescriptors(Context.prototype)).filter(([, { get }]) => get);
  assert.deepEqual(
    members.filter(([name]) => !Object.keys(ctx).includes(name)),
    [],
  );
  assert.equal(
    JSON.stringify(ctx),
    '{"jobId":"1","task":"a","queue":"default","key":null,"attempt":1,"maxAttempts":2,"final":false}',
  );
  assert.equal(folders, 0);
  assert.deepEqual([{ ...ctx }.tmpDir, ctx.tmpDir], ['/1', '/1']);
});
