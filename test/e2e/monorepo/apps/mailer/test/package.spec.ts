import { NoRetryError, Queue, task, UsageError, Worker, workflow } from 'pg-runner';
import { fromKnex } from 'pg-runner/adapters';
import { TestQueue } from 'pg-runner/testing';
import welcome from '../runners/welcome';
import { deliver } from '../src/smtp';

jest.mock('../src/smtp');
jest.setTimeout(60_000);
beforeEach(() => jest.mocked(deliver).mockResolvedValue('mocked'));
afterEach(() => jest.useRealTimers());

test("an imported task sees the mock, and its job is made of the test's own classes", async () => {
  const queue = new TestQueue({ tasks: { welcome } });
  await queue.add('welcome', { to: ['ada'] }, { runAt: new Date(0) });
  const [job] = await queue.processAll();
  expect([job.payload, job.result, job.runAt]).toStrictEqual([{ to: ['ada'] }, 'mocked', new Date(0)]);
  expect(queue).toBeInstanceOf(Queue);
});

test('errors are of the classes that the test has imported', async () => {
  const refuses = () => Promise.reject(new NoRetryError('no'));
  const queue = new TestQueue({ tasks: { refuses } });
  const { id } = await queue.add('refuses');
  expect(await queue.processAll()).toHaveLength(1);
  await expect(queue.result(id)).rejects.toThrow(NoRetryError);
  await expect(queue.result(id)).rejects.toBeInstanceOf(Error);
  expect(() => fromKnex({} as never)).toThrow(UsageError);
});

test('workflows and schedules run under fake timers', async () => {
  jest.useFakeTimers();
  const flow = workflow({ run: (_payload, wf) => wf.run('welcome', { to: 'ada' }) });
  const queue = new TestQueue({ tasks: { welcome, flow, daily: task({ cron: '@daily', run: () => 'ticked' }) } });
  const { id } = await queue.add('flow');
  const jobs = await queue.processScheduled('24h');
  expect(jobs.map(({ result }) => result).sort()).toEqual(['mocked', 'mocked', 'ticked']);
  expect(await queue.result(id)).toBe('mocked');
  await queue.close();
});

test('a module that Jest cannot load is refused, since no mock would reach it elsewhere', async () => {
  const queue = new TestQueue({ runners: './runners' });
  await queue.add('plain-esm');
  await expect(queue.processNext()).rejects.toThrow(/plain-esm.mjs does not load. Jest failed.*isolate/);
  await queue.close();
});

test('with isolate, real children run the real modules, and a busy loop is killed', async () => {
  const queue = new TestQueue({ runners: './runners', isolate: true });
  await queue.addMany([{ task: 'welcome', payload: { to: 'ada' } }, { task: 'runaway' }]);
  const jobs = await queue.processAll();
  await queue.close();
  expect(jobs.map(({ result, error }) => result ?? error?.type)).toEqual(['delivered to ada', 'TaskTimeoutError']);
});

test('a server that is not there is reported as it is outside Jest', async () => {
  const queue = new Queue({ databaseUrl: `postgres://app@/app?host=${encodeURIComponent(__dirname)}` });
  await expect(queue.add('welcome')).rejects.toThrow(/\/app: connect ENOENT/);
  await queue.close();
});

test('a Queue and a Worker run a job on a server', async () => {
  const queue = new Queue();
  const worker = new Worker({ concurrency: 1, logLevel: 'silent' });
  const { id } = await queue.add('welcome', { to: 'ada' });
  await worker.start();
  try {
    expect(await queue.result(id)).toBe('delivered to ada');
  } finally {
    await Promise.all([worker.stop(), queue.close()]);
  }
});
