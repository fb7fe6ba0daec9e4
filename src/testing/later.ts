// Once `processScheduled` has moved a TestQueue's clock ahead of the database's, a new delay counts from that clock.
import { Client } from '../client/client.ts';
import type { NewJob } from '../job/new-job.ts';
import type { Ending } from '../job/outcome.ts';
import type { Moment } from '../job/time.ts';
import type { Target } from '../store/target.ts';

export class LaterClient extends Client {
  readonly #skew: () => number;

  /** It has no query timeout, which a test's fake timers could set off. */
  constructor(target: Target, skew: () => number) {
    super(target, 0);
    this.#skew = skew;
  }

  override add: Client['add'] = (job) => super.add(laterJob(job, this.#skew()));

  override addMany: Client['addMany'] = (jobs, client) =>
    super.addMany(
      jobs.map((job) => laterJob(job, this.#skew())),
      client,
    );

  override retry: Client['retry'] = (id, at, force) => super.retry(id, laterMoment(at, this.#skew()), force);

  override retryAll: Client['retryAll'] = (filter, at, ...rest) =>
    super.retryAll(filter, laterMoment(at, this.#skew()), ...rest);
}

function laterMoment(moment: Moment, skew: number): Moment {
  return moment.delay ? { delay: moment.delay + skew } : moment;
}

export function laterJob<Job extends NewJob>(job: Job, skew: number): Job {
  if (skew === 0) return job;
  const envelope = JSON.parse(job.envelope);
  return envelope.delay ? { ...job, envelope: JSON.stringify({ ...envelope, delay: envelope.delay + skew }) } : job;
}

export function laterEnding(ending: Ending, skew: number): Ending {
  if (ending.kind === 'completed') return { ...ending, chained: ending.chained?.map((job) => laterJob(job, skew)) };
  if (ending.kind === 'snoozed') return { ...ending, delay: ending.delay + skew };
  if (ending.kind !== 'suspended') return ending;
  const calls = ending.suspension.calls.map((call) =>
    'job' in call ? { ...call, job: laterJob(call.job, skew) } : { ...call, sleep: call.sleep + skew },
  );
  return { ...ending, suspension: { ...ending.suspension, calls } };
}
