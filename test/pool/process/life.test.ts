import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { describe, test } from 'node:test';
import { linkPackages } from '../../support/examples.ts';
import { needsLinux } from '../../support/needs.ts';
import { childrenOf, project, taskModule } from '../../support/project.ts';
import { isAlive, until } from '../../support/until.ts';

/** It notes each stage of its child's end, with the pid. */
function tidy(options = '', before = '', run = '') {
  const stage = (name) => `note('end', ['${name}', process.pid])`;
  return taskModule(
    `task({ ${options} async teardown() { await sleep(10); ${stage('teardown')}; }, async run() { ${run}; return process.pid; } })`,
    `process.once('beforeExit', async () => { await sleep(10); ${stage('beforeExit')}; }).on('exit', () => ${stage('exit')}); ${before}`,
  );
}

const STAGES = ['teardown', 'beforeExit', 'exit'];
const stagesOf = (app, pid) => app.notes('end').flatMap(([stage, of]) => (of === pid ? stage : []));

describe('a child awaits teardown, and then runs its beforeExit and exit handlers', { concurrency: 2 }, () => {
  for (const [when, source, letGo] of [
    ['at a stop', tidy(), (worker) => worker.stop()],
    ['at a stop, with an interval left running', tidy('', 'setInterval(() => {}, 100);'), (worker) => worker.stop()],
    ['at a stop, when it is shared', tidy('perChild: 5,'), (worker) => worker.stop()],
    ['at a reload', tidy(), (worker) => worker.reload()],
    ['when it has grown', tidy('', 'let kept;', 'kept = Buffer.alloc(300e6, 1); await sleep(50)'), () => {}],
    ['after a fresh job', tidy('fresh: true,'), () => {}],
  ]) {
    test(when, async (t) => {
      const app = project(t);
      app.write('runners/a.js', source);
      const worker = await app.worker();
      const { result: pid } = await app.run('a');
      await letGo(worker);
      await until('it is gone', () => !isAlive(pid));
      assert.deepEqual(stagesOf(app, pid), STAGES);
    });
  }

  test('work that a teardown or a handler does not await is finished too, though the loop is held open', async (t) => {
    const app = project(t);
    const later = (name) => `void setTimeout(() => note('end', ['${name}', process.pid]), 200)`;
    const before = `setInterval(() => {}, 100); process.on('beforeExit', () => ${later('beforeExit')});`;
    app.write(
      'runners/a.js',
      taskModule(`task({ fresh: true, teardown: () => ${later('teardown')}, run: () => process.pid })`, before),
    );
    await app.worker();
    assert.deepEqual(stagesOf(app, (await app.run('a')).result), ['teardown', 'beforeExit']);
  });

  test('in every child that has loaded the module, though it ran no job', async (t) => {
    const app = project(t);
    for (const name of ['plain', 'fresh'])
      app.write(
        `runners/${name}.js`,
        taskModule(
          `task({ fresh: ${name === 'fresh'}, teardown: () => note('down', me), run() {} })`,
          `const me = '${name}' + process.pid; note('up', me);`,
        ),
      );
    await (await app.worker()).stop();
    assert.equal(app.notes('up').length, 3);
    assert.deepEqual(app.notes('down').toSorted(), app.notes('up').toSorted());
  });

  test('a teardown that throws is logged, and one that hangs is cut short for the exit handlers', async (t) => {
    const app = project(t, { throws: "task({ teardown() { throw new Error('cannot close'); }, run() {} })" });
    const hangs = 'task({ teardown: () => ran && never(), run: () => (ran = process.pid) })';
    app.write('runners/hangs.js', taskModule(hangs, "let ran; process.on('exit', () => note('exit', process.pid));"));
    const worker = await app.worker();
    await app.run('throws');
    const { result: pid } = await app.run('hangs');
    await worker.stop();
    await app.logged(/ran out of time to clean up/);
    await app.logged(/A teardown threw: Error: cannot close/);
    assert.ok(app.notes('exit').includes(pid));
  });

  test('a teardown that loops is killed with its subprocesses when the drain ends', needsLinux, async (t) => {
    const app = project(t);
    const teardown = "teardown() { if (ran) { note('pids', [process.pid, spawn('sleep', ['600']).pid]); for (;;); } }";
    app.write(
      'runners/a.js',
      taskModule(
        `task({ ${teardown}, run() { ran = true; } })`,
        "import { spawn } from 'node:child_process'; let ran;",
      ),
    );
    const worker = await app.worker({ drain: '1h' });
    await app.run('a');
    const stopped = worker.stop();
    const [pids] = await app.noted('pids');
    await Promise.all([stopped, worker.stop({ now: true })]);
    assert.deepEqual(pids.filter(isAlive), []);
  });
});

test("a task's buffered pino file is written out when its worker stops", async (t) => {
  const app = project(t);
  linkPackages(app, 'pino');
  const logger =
    "import pino from 'pino'; const log = pino(pino.destination({ dest: 'app.log', sync: false, minLength: 4096 }));";
  app.write('runners/a.js', taskModule("async () => { log.info('the line'); await sleep(50); }", logger));
  const worker = await app.workerProcess();
  await app.run('a');
  process.kill(worker.pid, 'SIGTERM');
  await worker.exited;
  assert.match(readFileSync(app.path('app.log'), 'utf8'), /the line/);
});

for (const [how, before, exit] of [
  ['process.exit', '', 'process.exit(1)'],
  ['an imported exit that is caught', "import { exit } from 'node:process';", 'try { exit(1); } catch {}'],
  ['an uncaughtException handler', "process.on('uncaughtException', () => process.exit(1));", 'null.x'],
]) {
  test(`a finished job that ends its process by ${how} does not harm the next job`, async (t) => {
    const app = project(t, { next: "async () => { note('running'); await gate('logged'); return process.pid; }" });
    const litter = `() => { const timer = setInterval(() => { if (isOpen('exit')) { clearInterval(timer); ${exit}; } }, 5); return process.pid; }`;
    app.write('runners/litter.js', taskModule(litter, before));
    await app.worker();
    const first = await app.run('litter');
    const id = await app.add('next');
    await app.noted('running');
    app.open('exit');
    assert.equal((await app.logged(/uncaught error/)).jobId, first.id);
    app.open('logged');
    const { status, result, errors } = await app.finished(id);
    assert.deepEqual([status, result, errors], ['completed', first.result, []]);
    await until('that child is replaced', () => !isAlive(result));
    assert.equal(app.logs.filter(({ msg }) => /uncaught error/.test(msg)).length, 1);
  });
}

test('children start as work needs them, and all but one go when they have long been idle', needsLinux, async (t) => {
  const app = project(t);
  app.write('runners/a.js', tidy('', '', "note('pid', process.pid); await gate('go')"));
  const worker = await app.workerProcess(['--concurrency', '64', '--idle-timeout', '300ms']);
  const children = () => childrenOf(worker.pid);
  assert.equal(children().length, 1);
  await app.queue.addMany([{ task: 'a' }, { task: 'a' }, { task: 'a' }]);
  const pids = await app.noted('pid', 3);
  await until('one more is ready', () => children().length === 4);
  app.open('go');
  const [kept] = await until('one is left', () => children().length === 1 && children());
  assert.ok(pids.includes(kept));
  assert.deepEqual(
    pids.filter((pid) => pid !== kept).map((pid) => stagesOf(app, pid)),
    [STAGES, STAGES],
  );
});

for (const [what, other] of [
  ['has a cap', "task({ maxMemory: '128MB', run() {} })"],
  ['crashes', '() => process.exit(1)'],
  ['is shared', 'task({ perChild: 5, run() {} })'],
]) {
  test(`a task keeps its warm child while it takes turns with one that ${what}`, async (t) => {
    const app = project(t, { other });
    app.write(
      'runners/browser.js',
      taskModule("() => { kept ??= (note('launch'), Buffer.alloc(100e6, 1)); }", 'let kept;'),
    );
    await app.worker({ concurrency: what === 'is shared' ? 1 : 2 });
    for (let round = 0; round < 4; round++) for (const task of ['browser', 'other']) await app.run(task);
    assert.equal(app.notes('launch').length, 1);
  });
}

test('with more tasks than slots, shared or not, each gets a child', async (t) => {
  const tasks = {
    a: '() => 1',
    b: '() => 1',
    c: 'task({ perChild: 2, run() {} })',
    d: 'task({ perChild: 3, run() {} })',
  };
  const app = project(t, tasks);
  await app.worker();
  for (const task of 'cdabcadb') assert.equal((await app.run(task)).status, 'completed');
  await app.queue.addMany([...'abcd'.repeat(10)].map((task) => ({ task })));
  assert.equal((await app.drained()).completed, 48);
});

for (const [what, print] of [
  ['long lines', "console.log('x'.repeat(16_000))"],
  ['control characters', "console.log('\\x01'.repeat(16_000))"],
  [
    "a log line's fields",
    "log.info(Object.fromEntries(Array.from({ length: 20 }, (_, i) => [i, 'é'.repeat(1000)])), 'hi')",
  ],
]) {
  test(`a flood of ${what} takes about a megabyte a second of the log`, async (t) => {
    const app = project(t, { floods: `(_, { log }) => { for (let i = 0; i < 2000; i++) ${print}; }` });
    await app.worker();
    const { usage } = await app.run('floods');
    await app.logged(/output is over 1MB a second/);
    assert.ok(Buffer.byteLength(JSON.stringify(app.logs)) < (3.5 + usage.duration / 1000) * 2 ** 20);
  });
}

test('runner start tells the listeners in its config file of each outcome, with what the job was added with', async (t) => {
  const app = project(t, { ok: '() => 42', fails: '() => null.x' });
  app.write(
    'runner.config.ts',
    `import { note } from 'probe';
    const tell = (name) => ({ task, queue, key, payload }) => note('event', [name, task, queue, key, payload]);
    export default { lease: '1s', unknownTaskGrace: 0, on: { completed: tell('completed'), dead: tell('dead') } };`,
  );
  await app.workerProcess();
  await app.add('ok', { a: 1 }, { queue: 'mail', key: 'acme', ttl: 0 });
  await app.noted('event');
  await app.run('fails', [2], { maxAttempts: 1 });
  await app.run('unknown', 'three', { queue: 'other', key: 'k' });
  assert.deepEqual(await app.noted('event', 3), [
    ['completed', 'ok', 'mail', 'acme', { a: 1 }],
    ['dead', 'fails', 'default', null, [2]],
    ['dead', 'unknown', 'other', 'k', 'three'],
  ]);
  app.write('runner.config.ts', 'export default { on: { complete() {} } };');
  assert.match((await app.cli(['start'])).stderr, /complete.*completed/s);
});
