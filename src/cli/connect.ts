import type { Command } from 'commander';
import { Client } from '../client/client.ts';
import { resolveTarget } from '../store/target.ts';
import { readSettings } from './settings.ts';

/** Runs `work` on the database that the command's flags choose, and disconnects. */
export async function withClient<T>(command: Command, work: (client: Client) => Promise<T>): Promise<T> {
  const client = new Client(resolveTarget(await readSettings(command)));
  try {
    return await work(client);
  } finally {
    await client.close();
  }
}
