// The work of a chaos run. Each run of a job leaves its trace in a file, outside the queue.
import fc from 'fast-check';

export const MAX_ATTEMPTS = 3;
export const STEPS = 3;
/** An attempt's first run, and its free reruns. */
export const MOST_SHARED_RUNS = 5;

const traced = (options: string) => `task({ ${options}, maxAttempts: ${MAX_ATTEMPTS}, retryDelay: '10ms',
  async run({ kind }, ctx) {
    const run = [process.ppid, process.pid, ctx.attempt, process.hrtime.bigint()].join('/');
    const trace = (event) => note('trace', [event, ctx.jobId, run]);
    trace('start');
    try {
      if (kind === 'held') await gate('struck');
      if (kind === 'crashing') process.kill(process.pid, 'SIGSEGV');
      if (kind === 'failing' || (kind === 'flaky' && ctx.attempt === 1)) throw new Error(kind);
      if (kind === 'slow') for (let i = 0; i < 5; i++) { await sleep(20); trace('alive'); }
      for (const kept = []; kind === 'leaking' || kind === 'ignoring'; trace('alive')) {
        if (kind === 'leaking') kept.push(Buffer.alloc(16e6, 1));
        await sleep(10);
      }
      while (kind === 'hanging' || kind === 'crashing') { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20); trace('alive'); }
      if (kind === 'slow') ctx.tmpDir;
      trace('end');
      return run;
    } catch (error) {
      trace('threw');
      throw error;
    }
  },
})`;

export const TASKS = {
  plain: traced('retryOnCrash: false'),
  rerunnable: traced('retryOnCrash: true'),
  limited: traced('retryOnCrash: true, concurrency: { limit: 1, perKey: true }'),
  shared: traced("perChild: 40, maxMemory: '200MB'"),
  flow: `workflow({ retryDelay: '10ms', async run(_, wf) {
    const first = await Promise.all([wf.run('rerunnable', { kind: 'quick' }), wf.run('limited', { kind: 'flaky' }, { key: 'flows' })]);
    await wf.sleep('5ms');
    return [...first, await wf.run('plain', { kind: 'quick' })];
  } })`,
};

function weighted(weights: Record<string, number>) {
  return fc.oneof(...Object.entries(weights).map(([name, weight]) => ({ arbitrary: fc.constant(name), weight })));
}

export const anyJob = fc
  .record({
    task: weighted({ plain: 45, rerunnable: 45, shared: 30, limited: 8, flow: 2 }),
    kind: weighted({ quick: 900, flaky: 50, failing: 20, slow: 26, hanging: 2, crashing: 2 }),
    // More of these are slow, so that those at fault have company. One that is ignoring awaits for ever.
    sharedKind: weighted({
      quick: 500,
      flaky: 50,
      failing: 20,
      slow: 418,
      hanging: 3,
      crashing: 3,
      ignoring: 4,
      leaking: 2,
    }),
    key: fc.constantFrom('a', 'b', 'c', 'd', 'e', 'f'),
  })
  .map(({ sharedKind, ...job }) => (job.task === 'shared' ? { ...job, kind: sharedKind } : job))
  .map(({ task, kind, key }) => ({
    task,
    payload: { kind },
    key: task === 'limited' ? key : undefined,
    timeout: ['hanging', 'ignoring'].includes(kind) && task !== 'flow' ? '60ms' : undefined,
  }));
