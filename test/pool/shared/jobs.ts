import type { Job } from 'pg-runner';
import type { Project } from '../../support/project.ts';

export function range(length: number): number[] {
  return Array.from({ length }, (_, n) => n);
}

/** Adds a job for each payload, in one commit, and gives their ids. */
export async function addAll(app: Project, task: string, payloads: unknown[], options = {}): Promise<string[]> {
  return (await app.queue.addMany(payloads.map((payload) => ({ task, payload, ...options })))).map(({ id }) => id);
}

/** Counts jobs by their status, their attempts and the causes of their errors, such as "failed 2 error error". */
export function outcomesOf(jobs: Job[]): Record<string, number> {
  const counts = {};
  for (const { status, attempt, errors } of jobs) {
    const outcome = [status, attempt, ...errors.map(({ cause }) => cause)].join(' ');
    counts[outcome] = (counts[outcome] ?? 0) + 1;
  }
  return counts;
}
