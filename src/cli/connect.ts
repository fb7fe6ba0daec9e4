import type { Command } from 'commander';
import { Client } from '../client/client.ts';
import { resolveTarget } from '../store/target/target.ts';
import { readConnection } from './settings/connection-options.ts';

/** Runs `work` on the database that the command chooses, and disconnects. */
export async function withClient<T>(command: Command, work: (client: Client) => Promise<T>): Promise<T> {
  const client = new Client(resolveTarget(await readConnection(command)));
  try {
    return await work(client);
  } finally {
    await client.close();
  }
}
