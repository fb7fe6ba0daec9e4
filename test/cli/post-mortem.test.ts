import assert from 'node:assert/strict';
import { test } from 'node:test';
import { needsLinux } from '../support/needs.ts';
import { project, taskModule } from '../support/project.ts';
import { until } from '../support/until.ts';

async function dumpTables(app) {
  const tables = await app.sql('select tablename from pg_tables where schemaname = $1 order by 1', [app.schema]);
  return Promise.all(tables.map(({ tablename }) => app.sql(`select xmin::text, t::text from runner.${tablename} t`)));
}

test('jobs logs shows each attempt, a completed one too, as text', async (t) => {
  const run =
    "(_, { attempt }) => { console.log('try', attempt, '\\x1b[2J'); if (attempt === 1) throw new Error('once'); }";
  const app = project(t, { loud: `task({ retryDelay: 0, run: ${run} })`, quiet: '() => {}' });
  await app.worker();
  const [loud, quiet] = [await app.run('loud'), await app.run('quiet')];
  const { stdout } = await app.cli(['jobs', 'logs', loud.id]);
  assert.match(stdout, /^--- Attempt 1 ---\ntry 1 .*\n--- Attempt 2 ---\ntry 2 /);
  assert.equal(stdout.includes('\x1b'), false);
  const json = JSON.parse((await app.cli(['jobs', 'logs', loud.id, '--json'])).stdout);
  assert.deepEqual(json[1], { attempt: 2, round: 1, output: 'try 2 \x1b[2J\n' });
  assert.match((await app.cli(['jobs', 'show', loud.id])).stdout, /Attempt 1 .*after \d+ms/);

  const none = await app.cli(['jobs', 'logs', quiet.id]);
  assert.deepEqual([none.exitCode, none.stdout], [0, '']);
  assert.equal((await app.cli(['jobs', 'logs', '999'])).exitCode, 1);
});

test('jobs replay runs the code that is there now on the stored job, and changes nothing', async (t) => {
  const body = (last) => `task({ maxAttempts: 1, async run({ n }, ctx) {
    const first = await ctx.step('first', () => (note('first'), n));
    console.log('job', ctx.jobId);
    ${last}
  } })`;
  const app = project(t, {
    a: body("throw new TypeError('a bug');"),
    flow: "workflow({ run: async (_, wf) => { await wf.sleep('1h'); } })",
  });
  const worker = await app.worker();
  const { id } = await app.run('a', { n: 20 });
  const flow = await app.job(await app.add('flow'), 'waiting', ({ status }) => status === 'waiting');
  await worker.stop();
  const before = await dumpTables(app);

  const failed = await app.cli(['jobs', 'replay', id]);
  assert.equal(failed.exitCode, 1);
  assert.match(failed.stderr, new RegExp(`job ${id}\\n.*TypeError: a bug\\n.*a\\.js:`, 's'));
  app.write('runners/a.js', taskModule(body("ctx.enqueue('a'); return first + await ctx.step('second', () => 22);")));
  const mended = await app.cli(['jobs', 'replay', id]);
  assert.deepEqual([mended.exitCode, mended.stdout], [0, '42']);
  assert.equal(JSON.parse((await app.cli(['jobs', 'replay', flow.id, '--json'])).stdout).status, 'waiting');
  assert.equal(app.notes('first').length, 1);
  assert.deepEqual(await dumpTables(app), before);
});

test("a replay has the limits of the job and of its worker's flags", needsLinux, async (t) => {
  const app = project(t, { spin: '() => { for (;;); }', hog: '() => Buffer.alloc(300e6, 1).length' });
  const worker = await app.worker({ maxAttempts: 1, maxMemory: '128MB' });
  const jobs = [await app.run('spin', {}, { timeout: '200ms' }), await app.run('hog')];
  await worker.stop();
  const causes = [];
  for (const { id } of jobs)
    causes.push(JSON.parse((await app.cli(['jobs', 'replay', id, '--json'])).stdout).error.cause);
  assert.deepEqual(causes, ['timeout', 'memory']);
});

test('a replay says why it cannot run', async (t) => {
  const app = project(t, { broken: 'null.x' });
  const said = async (id) => (await app.cli(['jobs', 'replay', id])).stderr;
  assert.match(await said(await app.add('missing')), /no module for the task "missing"/);
  assert.match(await said(await app.add('broken')), /broken\.js does not load\. TypeError/);
  assert.match(await said('999'), /no job/i);
});

test('with --inspect-brk, a replay pauses before the task for a debugger on loopback', async (t) => {
  const app = project(t, { a: "task({ timeout: '1ms', run: async () => (note('ran'), await sleep(20), 42) })" });
  const replay = app.cli(['jobs', 'replay', await app.add('a'), '--inspect-brk', '0']);
  let stderr = '';
  replay.stderr.on('data', (chunk) => (stderr += chunk));
  const [url] = await until('it names its address', () => /ws:\/\/127\.0\.0\.1:\S+/.exec(stderr));
  app.write(
    'debugger.js',
    `import { note } from 'probe';
    const socket = new WebSocket(process.argv[2]);
    let id = 0;
    const send = (method) => socket.send(JSON.stringify({ id: ++id, method }));
    socket.onopen = () => ['Debugger.enable', 'Runtime.runIfWaitingForDebugger'].forEach(send);
    socket.onmessage = ({ data }) => JSON.parse(data).method === 'Debugger.paused' && (note('ran', 'paused'), send('Debugger.resume'));`,
  );
  app.node([...('WebSocket' in globalThis ? [] : ['--experimental-websocket']), 'debugger.js', url]);
  assert.equal((await replay).stdout, '42');
  assert.deepEqual(app.notes('ran'), ['paused', null]);
});
