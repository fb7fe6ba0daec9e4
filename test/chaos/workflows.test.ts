import assert from 'node:assert/strict';
import { test } from 'node:test';
import { project, taskModule } from '../support/project.ts';

// Passing point `n` kills the victim the first time, for the job that has `n` as its `at`.
const POINTS = `import { mkdirSync } from 'node:fs';
  function point(n, { at, victim, marks }) {
    if (n !== at) return;
    try { mkdirSync(marks + at); } catch { return; }
    process.kill(victim === 'worker' ? process.ppid : process.pid, 'SIGKILL');
    for (;;);
  }`;

const MODULES = {
  outer: `workflow({ async run(p, wf) {
    point(0, p);
    const both = Promise.all([wf.run('step', { ...p, n: 1 }), wf.run('inner', p)]);
    point(2, p);
    const [a, b] = await both;
    point(3, p);
    await wf.sleep('1ms');
    point(4, p);
    const c = await wf.run('step', { ...p, n: 5 });
    point(6, p);
    return [a, b, c];
  } })`,
  inner:
    "workflow({ async run(p, wf) { point(7, p); const n = await wf.run('step', { ...p, n: 8 }); point(9, p); return n; } })",
  step: 'task({ retryOnCrash: true, run(p) { point(p.n, p); return p.n; } })',
};

for (const victim of ['child', 'worker']) {
  test(`with the ${victim} killed at each point of a workflow, it ends right and no step is enqueued twice`, async (t) => {
    const app = project(t);
    for (const [name, source] of Object.entries(MODULES)) app.write(`runners/${name}.js`, taskModule(source, POINTS));
    const jobs = Array.from({ length: 10 }, (_, at) => ({
      task: 'outer',
      payload: { at, victim, marks: app.path('mark-') },
    }));
    const ids = await app.queue.addMany(jobs);
    let deaths = 0;
    for (let left = true; left; ) {
      const { signal } = await app.cli([
        'start',
        '--once',
        '--concurrency',
        '1',
        '--lease',
        // On a busy machine a short lease costs attempts of its own.
        victim === 'worker' ? '500ms' : '1m',
        '--retry-base',
        '0',
      ]);
      if (signal) deaths++;
      left =
        (await app.queue.stats({ task: 'outer' })).completed < 10 &&
        (await app.queue.list({ status: 'dead' })).length === 0;
    }
    const all = await app.queue.list({ limit: 1000 });
    assert.deepEqual(
      await Promise.all(ids.map(({ id }) => app.queue.result(id))),
      ids.map(() => [1, 8, 5]),
    );
    assert.equal(all.length, 10 * 5);
    assert.equal(victim === 'worker' ? deaths : all.flatMap(({ errors }) => errors).length, 10);
  });
}
