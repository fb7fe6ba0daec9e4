// Compares what the tasks have traced with what the database says.
import type { Failover } from './failover.ts';
import { MAX_ATTEMPTS, MOST_SHARED_RUNS, STEPS } from './tasks.ts';

export interface StoredJob {
  id: string;
  task: string;
  key: string | null;
  payload: { kind: string; serial?: number };
  status: string;
  attempt: number;
  round: number;
  result: unknown;
  parentId: string | null;
  workerId: number | null;
  errors: { round: number; attempt: number; cause: string; signal?: string }[];
}

export interface Evidence {
  jobs: StoredJob[];
  /** In the order written. A run's name is its worker's pid, its child's, its attempt and its time. */
  trace: [event: string, id: string, run: string][];
  /** The serial number in each acknowledged job's payload, by id. */
  acknowledged: Map<string, number>;
  /** The jobs that a trigger saw change after they had finished, other than by a manual retry. */
  changed: string[];
  cancelled: Set<string>;
  /** When each worker was stopped and resumed, on the clock of the runs' names. */
  stops: { pid: number; from: bigint; to: bigint }[];
  failovers: Failover[];
  concurrency: number;
  leftovers: string[];
}

interface Run {
  name: string;
  id: string;
  attempt: number;
  startedAt: bigint;
  ended: boolean;
  /** A failover lost its claim or its outcome, so the database cannot count it. */
  forgotten: boolean;
  /** Places in the trace. */
  first: number;
  last: number;
}

/** A child starts a job that it has been given within this many nanoseconds, and none here runs for longer. */
const NEAR = 2_000_000_000n;

/** Every guarantee that the evidence shows to be broken. */
export function check(evidence: Evidence): string[] {
  const { jobs, acknowledged, changed, failovers, concurrency, leftovers } = evidence;
  const byId = new Map(jobs.map((job) => [job.id, job]));
  const runs = runsIn(evidence);
  const runsOf = groupBy(runs, ({ id }) => id);
  const lostIds = failovers.flatMap(({ lost }) => lost);
  const gone = new Set(lostIds);
  const rewound = new Set(failovers.flatMap((failover) => failover.rewound.map(({ id }) => id)));
  for (const failover of failovers) markForgotten(runsOf, failover);
  const stepsOf = groupBy(jobs, ({ parentId }) => parentId);
  const underLimit = groupBy(
    runs.filter(({ id, forgotten }) => !forgotten && byId.get(id)?.task === 'limited'),
    ({ id }) => byId.get(id)?.key,
  );
  const inDoubt = groupBy(
    jobs.filter(
      ({ id, task, status, errors }) =>
        task === 'plain' && status === 'crashed' && errors.at(-1)?.cause === 'lost' && !rewound.has(id),
    ),
    ({ workerId }) => workerId,
  );
  return [
    ...[...acknowledged]
      .filter(([id, serial]) => !gone.has(id) && byId.get(id)?.payload.serial !== serial)
      .map(([id]) => `job ${id} was lost`),
    ...[...runsOf.keys()]
      .filter((id) => !gone.has(id) && !byId.has(id))
      .map((id) => `job ${id} ran, but is not stored`),
    ...lostIds.filter((id, i) => byId.has(id) || lostIds.indexOf(id) < i).map((id) => `the id ${id} was issued twice`),
    ...changed.map((id) => `job ${id} changed after it had finished`),
    ...jobs.flatMap((job) => {
      const faults =
        job.task === 'flow'
          ? workflowFaults(job, stepsOf.get(job.id) ?? [])
          : taskFaults(job, runsOf.get(job.id) ?? [], evidence);
      return Object.keys(faults).flatMap((fault) => (faults[fault] ? `job ${job.id} ${fault}` : []));
    }),
    ...[...underLimit].filter(([, own]) => overlap(own, evidence)).map(([key]) => `key ${key} went over its limit`),
    ...[...inDoubt]
      .filter(([, lost]) => lost.length > concurrency)
      .map(([worker, lost]) => `worker ${worker} left ${lost.length} default jobs crashed`),
    ...leftovers.map((what) => `${what} was left over`),
  ];
}

/** Excuses one run for each attempt that the standby knew too little of. */
function markForgotten(runsOf: Map<string, Run[]>, { at, rewound }: Failover): void {
  for (const { id, attempts } of rewound) {
    for (const attempt of attempts) {
      const runs = (runsOf.get(id) ?? []).filter((run) => run.attempt === attempt && !run.forgotten);
      // A worker that was stopped starts what it had claimed only after the promotion.
      const run = runs.findLast(({ startedAt }) => startedAt < at) ?? runs[0];
      if (run) run.forgotten = true;
    }
  }
}

function taskFaults(job: StoredJob, allRuns: Run[], evidence: Evidence): Record<string, boolean> {
  const { id, task, status, attempt, round, result, payload } = job;
  const errors = job.errors.filter((error) => error.round === round);
  const isCrash = ({ cause }) => cause === 'crash' || cause === 'lost';
  const canSucceed = ['quick', 'slow', 'flaky'].includes(payload.kind);
  const accepted = allRuns.find(({ name }) => name === result);
  const runs = allRuns.filter(({ forgotten }) => !forgotten);
  return {
    'never finished': !isFinished(job),
    'completed without that run having ended':
      status === 'completed' && !(accepted?.ended && accepted.attempt === attempt),
    ...(task === 'shared' ? sharedRunFaults(job, runs, evidence) : runFaults(job, runs)),
    // The harness kills children with SIGKILL, which a job that is alone in one does pay for.
    "paid for another job's fault":
      canSucceed &&
      errors.some(({ cause, signal }) => cause === 'timeout' || cause === 'memory' || signal === 'SIGSEGV'),
    'ran again after a crash': task === 'plain' && errors.some((error) => isCrash(error) && error.attempt < attempt),
    'had two attempts at once': round === 1 && overlap(runs, evidence),
    'has a gap in its history': isFinished(job) && hasGap(job, errors, evidence),
    'was given up on too soon':
      ['failed', 'crashed'].includes(status) && attempt < MAX_ATTEMPTS && !(task === 'plain' && errors.some(isCrash)),
    'failed for no reason': canSucceed && status === 'failed',
    'was cancelled unasked':
      status === 'cancelled' && !evidence.cancelled.has(id) && !evidence.cancelled.has(job.parentId as string),
  };
}

function runFaults({ attempt, round }: StoredJob, runs: Run[]): Record<string, boolean> {
  return {
    'ran more than maxAttempts times': runs.length > MAX_ATTEMPTS * round || attempt > MAX_ATTEMPTS,
    'ran more often than its attempts say':
      round === 1 && (runs.length > attempt || new Set(runs.map((run) => run.attempt)).size < runs.length),
  };
}

/** A standby may lack the count of a job's free reruns, so that starts again at each failover. */
function sharedRunFaults({ attempt, round }: StoredJob, runs: Run[], { failovers }: Evidence): Record<string, boolean> {
  const epochOf = ({ startedAt }: Run) => failovers.filter(({ at }) => at < startedAt).length;
  const byAttempt = [...groupBy(runs, (run) => `${epochOf(run)}/${run.attempt}`).values()];
  return {
    'ran more than maxAttempts times': attempt > MAX_ATTEMPTS || runs.some((run) => run.attempt > MAX_ATTEMPTS),
    'had too many free reruns': byAttempt.some(({ length }) => length > MOST_SHARED_RUNS * round),
  };
}

/** How many runs repeated an attempt, as a shared job's free reruns do. */
export function countReruns(evidence: Evidence): number {
  const runs = runsIn(evidence);
  return runs.length - groupBy(runs, ({ id, attempt }) => `${id}/${attempt}`).size;
}

/** Each attempt that did not complete has one error, unless a standby lacked it and a later claim was restored. */
function hasGap({ id, status, attempt }: StoredJob, errors: StoredJob['errors'], { failovers }: Evidence): boolean {
  const failed = Array.from({ length: status === 'completed' ? attempt - 1 : attempt }, (_, i) => i + 1);
  const missing = failed.filter((number) => !errors.some((error) => error.attempt === number));
  const wasLacked = (number: number) =>
    failovers.some(({ rewound }) => rewound.some((job) => job.id === id && job.attempts.includes(number)));
  return errors.length + missing.length !== failed.length || !missing.every(wasLacked);
}

function workflowFaults(job: StoredJob, steps: StoredJob[]): Record<string, boolean> {
  const results = JSON.stringify(steps.map(({ result }) => result));
  return {
    'never finished': !isFinished(job),
    'enqueued a step twice': steps.length > STEPS,
    "completed without its steps' results":
      job.status === 'completed' && (steps.length < STEPS || JSON.stringify(job.result) !== results),
    'failed for no reason':
      job.status === 'failed' && steps.every(({ status, round }) => status === 'completed' && round === 1),
  };
}

function isFinished({ status }: StoredJob): boolean {
  return ['completed', 'failed', 'crashed', 'cancelled'].includes(status);
}

/** A stopped worker cannot kill its children, so their runs are excused. */
function overlap(runs: Run[], { stops }: Evidence): boolean {
  const counted = runs.filter(({ name, startedAt: at }) => {
    const worker = BigInt(name.split('/')[0]);
    return !stops.some(({ pid, from, to }) => BigInt(pid) === worker && at > from - NEAR && at < to + NEAR);
  });
  return counted.some((run, i) => i > 0 && counted[i - 1].last > run.first);
}

/** In the order in which they started. */
function runsIn({ trace }: Evidence): Run[] {
  const runs = new Map<string, Run>();
  for (const [place, [event, id, name]] of trace.entries()) {
    const [, , attempt, time] = name.split('/');
    const start = { name, id, attempt: Number(attempt), startedAt: BigInt(time), first: place };
    if (event === 'start') runs.set(name, { ...start, ended: false, forgotten: false, last: place });
    else Object.assign(runs.get(name), { last: place, ended: event === 'end' });
  }
  return [...runs.values()];
}

function groupBy<T, Key>(items: T[], keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) (groups.get(keyOf(item)) ?? groups.set(keyOf(item), []).get(keyOf(item))).push(item);
  return groups;
}
