// Once `processScheduled` has moved a TestQueue's clock ahead of the database's, a new delay counts from that clock.
import type { NewJob } from './new-job.ts';
import type { Ending } from './outcome.ts';
import type { Moment } from './time.ts';

export function laterMoment(moment: Moment, skew: number): Moment {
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
