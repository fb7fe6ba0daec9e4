import type { JobSettings } from '../../../job/options/job-options.ts';
import type { Session } from '../../connection/session.ts';

/** In milliseconds. `null` is forever, and an `errorTtl` of `'inherit'` is the same as `ttl`. */
export type Retention = Required<Pick<JobSettings, 'errorTtl'>> & { ttl: number | null };

/** Changes what is given, and returns both. */
export async function retentionDefaults(session: Session, { ttl, errorTtl }: Partial<Retention>): Promise<Retention> {
  const stored = (value: Retention['errorTtl'] | undefined) =>
    value === 'inherit' ? null : value === null ? 'Infinity' : value;
  if (ttl !== undefined || errorTtl !== undefined) {
    await session.query(
      'update runner.defaults set ttl = coalesce($1, ttl), error_ttl = case when $2 then $3 else error_ttl end',
      [stored(ttl), errorTtl !== undefined, stored(errorTtl)],
    );
  }
  const [row = []] = await session.query('select ttl, error_ttl from runner.defaults');
  const read = (text: string | undefined) => (text === 'Infinity' ? null : Number(text));
  return { ttl: read(row[0]), errorTtl: row[1] ? read(row[1]) : 'inherit' };
}
