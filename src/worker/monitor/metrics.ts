import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { Outcome } from '../../job/rules/outcome.ts';
import type { Pool } from '../../pool/pool.ts';
import type { Session } from '../../store/connection/session.ts';
import { pausedQueues } from '../../store/queries/jobs/queues.ts';
import { CountCache, oldestDueAge, summarizeQueues } from '../../store/reports/job-counts.ts';
import { pause } from '../loops/repeat.ts';

/** In seconds. */
const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300, 1800];
/** In milliseconds. The worker's own figures matter most just when the database is away. */
const DATABASE_PATIENCE = 2000;

/** One worker's Prometheus metrics, in a registry of their own. */
export class Metrics {
  readonly #registry = new Registry();
  readonly #session: Session;
  readonly #pool: Pool;
  readonly #countCache: CountCache;
  readonly #attempts = new Counter(
    this.#named('attempts_total', 'Attempts that have ended', 'task', 'outcome', 'cause'),
  );
  readonly #runs = new Histogram({ ...this.#named('run_seconds', 'How long attempts ran', 'task'), buckets: BUCKETS });
  readonly #waits = new Histogram({
    ...this.#named('wait_seconds', 'From being due to being claimed', 'task'),
    buckets: BUCKETS,
  });
  readonly #restarts = new Counter(this.#named('child_restarts_total', 'Reused children that have been replaced'));
  readonly #slots = new Gauge(this.#named('slots', "This worker's slots", 'state'));
  readonly #depth = new Gauge(this.#named('queue_jobs', 'Unfinished jobs, across all workers', 'queue', 'state'));
  readonly #age = new Gauge(this.#named('queue_age_seconds', 'How long the oldest due job has waited', 'queue'));
  readonly #paused = new Gauge(this.#named('queue_paused', '1 while a queue is paused', 'queue'));

  constructor(session: Session, pool: Pool) {
    this.#session = session;
    this.#pool = pool;
    this.#countCache = new CountCache(session);
  }

  count(outcome: Outcome): void {
    if (outcome.kind === 'unstarted') return;
    const { task, duration, waited } = outcome;
    const isFailure = outcome.kind === 'failed';
    this.#attempts.inc({
      task,
      outcome: isFailure ? outcome.decision.status : outcome.kind,
      cause: isFailure ? outcome.failure.cause : '',
    });
    if (duration !== undefined) this.#runs.observe({ task }, duration / 1000);
    if (waited !== undefined) this.#waits.observe({ task }, waited / 1000);
  }

  async text(): Promise<string> {
    const over = new AbortController();
    const patience = pause(DATABASE_PATIENCE, over.signal);
    const [paused] = await Promise.all([
      Promise.race([pausedQueues(this.#session).catch(() => undefined), patience]),
      Promise.race([this.#countCache.refresh(), patience]),
    ]);
    over.abort();
    const { size, idle, restarts } = this.#pool;
    for (const metric of [this.#restarts, this.#depth, this.#age, this.#paused]) metric.reset();
    this.#restarts.inc(restarts);
    this.#slots.set({ state: 'idle' }, idle);
    this.#slots.set({ state: 'busy' }, size - idle);
    if (paused && this.#countCache.last) this.#setQueues(paused);
    return this.#registry.metrics();
  }

  #setQueues(paused: string[]): void {
    const counts = this.#countCache.last?.counts ?? [];
    for (const info of summarizeQueues(counts, paused, ['default'])) {
      const queue = info.name;
      for (const state of ['due', 'scheduled', 'running'] as const) this.#depth.set({ queue, state }, info[state]);
      this.#age.set({ queue }, oldestDueAge(counts, queue) / 1000);
      this.#paused.set({ queue }, Number(info.paused));
    }
  }

  #named(name: string, help: string, ...labelNames: string[]) {
    return { name: `runner_${name}`, help, labelNames, registers: [this.#registry] };
  }
}
