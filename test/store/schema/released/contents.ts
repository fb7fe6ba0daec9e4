import { readFileSync } from 'node:fs';

export const SCHEMA = 'released_schema';

/** Until the gate "upgraded" is open, `fragile` fails and `serial` does not end. */
export const TASKS = {
  echo: "(payload, { progress }) => { console.log('echoing'); progress(1); return payload; }",
  fragile: `async (_, { step }) => {
    const stored = await step('first', () => (isOpen('upgraded') ? 'after' : 'before'));
    if (!isOpen('upgraded')) throw new RangeError('not yet');
    return stored;
  }`,
  crash: '() => process.exit(3)',
  serial: `task({
    concurrency: { limit: 1, perKey: true }, rateLimit: { limit: 100, per: '1s' }, retryOnCrash: true, retryDelay: 0,
    run: (n) => gate('upgraded').then(() => n),
  })`,
  flow: "workflow({ run: async (_, wf) => [await wf.run('echo', 'step'), await wf.run('serial', 4, { key: 'k' })] })",
  yearly: "task({ cron: '@yearly', run() {} })",
};

export async function readEverything(queue) {
  const jobs = [];
  for (const { id } of await queue.list()) {
    // 0.1.0 had none of these three.
    const { usage: _usage, debounceKey: _debounceKey, waitingFor: _waitingFor, ...job } = await queue.get(id);
    jobs.unshift({ ...job, outputs: await queue.output(id) });
  }
  return JSON.parse(JSON.stringify({ jobs, queues: await queue.queues(), defaults: await queue.defaults() }));
}

const read = (name) => readFileSync(new URL(name, import.meta.url), 'utf8');

/** The SQL that restores what 0.1.0 stored, under another schema's name. */
export const dumpFor = (schema) => read('0.1.0.sql').replaceAll(SCHEMA, schema);

/** What `readEverything` gave under 0.1.0. */
export const readByRelease = () => JSON.parse(read('0.1.0.json'));
