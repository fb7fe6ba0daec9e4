import assert from 'node:assert/strict';
import { existsSync, readFileSync, rmSync } from 'node:fs';
import { test } from 'node:test';
import { project } from '../support/project.ts';
import { tsc } from '../support/tsc.ts';
import { until } from '../support/until.ts';

const MODULES = {
  'geocode.ts': `import { task } from 'pg-runner'; import { z } from 'zod';
    export default task({
      payload: z.object({ address: z.string(), zoom: z.number().default(1) }),
      async run({ zoom }, ctx) {
        ctx.enqueue('mail/send', { to: 'a' });
        ctx.enqueue('geocode', { address: 'again' });
        // @ts-expect-error
        ctx.enqueue('mail/send', { too: 'a' });
        return { lat: zoom, at: new Date() };
      },
    });`,
  'mail/send.mts': 'export default (payload: { to: string }) => { void payload; };',
  'tidy.ts': "import { task } from 'pg-runner'; export default task({ run: () => 1 });",
  'approve.ts': `import { type WorkflowContext, workflow } from 'pg-runner';
    export default workflow({
      onDead: 'tidy',
      async run(_: unknown, wf: WorkflowContext<{ approval: { by: string } }>) {
        // @ts-expect-error
        await wf.waitFor('aproval');
        return (await wf.waitFor('approval', { timeout: '7d' })).by;
      },
    });`,
  'mistyped.ts': `import { task } from 'pg-runner';
    // @ts-expect-error
    export default task({ onDead: 'tidyy', run() {} });`,
  'plain.js': 'export default () => 1;',
  'flow.ts': `import { workflow } from 'pg-runner';
    export default workflow({
      async run({ address }: { address: string }, wf) {
        // @ts-expect-error
        await wf.run('geocde', { address });
        return (await wf.run('geocode', { address })).lat;
      },
    });`,
};

const CALLER = `import { Queue } from 'pg-runner';
  import { TestQueue } from 'pg-runner/testing';
  type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
  const is = <Wanted>() => <Given>(_: Given, ..._proof: Same<Given, Wanted> extends true ? [] : [never]) => {};
  const queue = new Queue();
  is<{ lat: number; at: string }>()(await queue.result((await queue.add('geocode', { address: 'Berlin' })).id));
  is<number>()(await queue.result((await queue.add('flow', { address: 'Berlin' }, { delay: '1s' })).id));
  is<null>()(await queue.result((await queue.add('mail/send', { to: 'a' })).id));
  is<number>()(await queue.result((await queue.add('tidy')).id));
  is<unknown>()(await queue.result('41'));
  is<string>()(await queue.result<string>(41));
  await queue.add('plain', { anything: 1 });
  await queue.addMany([{ task: 'tidy' }, { task: 'mail/send', payload: { to: 'a' }, priority: 1 }]);
  is<string>()(await queue.result((await queue.add('approve', 1, { debounce: { key: 'k' } })).id));
  await queue.signal(41, 'approval', { by: 'Ada' });
  await queue.signal(41, 'undeclared');
  // @ts-expect-error
  await queue.signal(41, 'approval', { by: 7 });
  // @ts-expect-error
  await queue.signal(41, 'approval');
  await queue.schedule('daily', { task: 'mail/send', cron: '@daily', payload: { to: 'a' } });
  // @ts-expect-error
  await queue.schedule('daily', { task: 'mail/send', cron: '@daily', payload: { too: 'a' } });
  await new Queue<object>().add(String(Math.random()));
  await new TestQueue({ tasks: { own: () => 1 } }).add('own');
  // @ts-expect-error
  await queue.add('geocde', { address: 'Berlin' });
  // @ts-expect-error
  await queue.add('geocode', { address: 7 });
  // @ts-expect-error
  await queue.add('geocode');
  // @ts-expect-error
  await queue.addMany([{ task: 'mail/send', payload: { address: 'Berlin' } }]);`;

test('the declarations check names, payloads and results, and run no task', async (t) => {
  const app = project(t);
  for (const [file, source] of Object.entries(MODULES)) app.write(`runners/${file}`, source);
  app.write('runners/_never.ts', '');
  app.write('src/caller.ts', CALLER);
  assert.match(
    (await app.cli(['types', '--out', 'src/runners.d.ts'], { env: { DATABASE_URL: 'postgres://127.0.0.1:1/none' } }))
      .stderr,
    /declares 7 tasks/,
  );
  assert.equal(await tsc(app.folder, ['src/caller.ts', 'src/runners.d.ts']), '');
  assert.match(await tsc(app.folder, ['src/caller.ts']), /Unused '@ts-expect-error'/);
});

test('with --watch they follow the folder, and a file of yours is never overwritten', async (t) => {
  const app = project(t, { a: '() => 1' });
  const declared = () => (existsSync(app.path('runners.d.ts')) ? readFileSync(app.path('runners.d.ts'), 'utf8') : '');
  app.cli(['types', '--watch']);
  await until('a is declared', () => declared().includes('"a"'));
  app.write('runners/it\'s "odd".ts', '');
  rmSync(app.path('runners/a.js'));
  await until('only the new one is', () => declared().includes('"it\'s \\"odd\\""') && !declared().includes('"a"'));
  app.write('mine.d.ts', 'mine');
  assert.equal((await app.cli(['types', '--out', 'mine.d.ts'])).exitCode, 2);
  assert.equal(readFileSync(app.path('mine.d.ts'), 'utf8'), 'mine');
});
