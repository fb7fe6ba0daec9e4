import type { Session } from '../connection/session.ts';

/** What a job was added with. */
export interface JobInput {
  queue?: string;
  /** JSON text. */
  payload: string;
}

/** By id. A job that has been deleted is left out. */
export async function readJobInputs(session: Session, ids: string[]): Promise<Map<string, JobInput>> {
  if (ids.length === 0) return new Map();
  const rows = await session.query('select id, queue, payload from runner.jobs where id = any ($1::bigint[])', [ids]);
  return new Map(rows.map(([id, queue, payload]) => [id as string, { queue, payload } as JobInput]));
}
