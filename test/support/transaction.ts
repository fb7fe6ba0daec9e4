import pg from 'pg';
import type { Project } from './project.ts';

/** A connection of the application's, with a transaction open on it. */
export async function begin(app: Project): Promise<pg.Client> {
  const client = new pg.Client(app.databaseUrl).on('error', () => {});
  await client.connect();
  app.onEnd(() => client.end());
  await client.query('begin');
  return client;
}
