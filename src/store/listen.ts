import { setTimeout as sleep } from 'node:timers/promises';
import { orElse } from '../job/capture.ts';
import type { Database } from './database.ts';
import { type LaneHead, toLaneHead } from './lane.ts';
import { sessionOn } from './session.ts';

export interface LaneListener {
  /** Called once the connection listens. Whatever was announced before then has been missed. */
  onListening(): void;
  onHead(head: LaneHead): void;
}

/**
 * Listens for lanes that gain a job, until `signal` aborts. Rejects when the connection breaks, or fails to answer
 * within `patience`: a connection that only listens would never notice that it has been cut off.
 */
export async function listenToLanes(
  database: Database,
  listener: LaneListener,
  patience: number,
  signal: AbortSignal,
): Promise<void> {
  const client = await database.connect();
  const session = sessionOn(client, database.schema, { timeout: patience });
  const over = new AbortController();
  const stop = () => over.abort();
  signal.addEventListener('abort', stop);
  client.on('error', stop);
  client.on('notification', ({ payload = '' }) => {
    // Anyone may notify on a channel.
    const head = orElse(() => toLaneHead(JSON.parse(payload)), undefined);
    if (head && [head.priority, head.runAt, head.id, head.dueAt].every(Number.isFinite)) listener.onHead(head);
  });
  try {
    await session.query(`listen "${database.schema}"`);
    listener.onListening();
    while (!signal.aborted) {
      await sleep(patience, undefined, { signal: over.signal }).catch(() => {});
      if (!signal.aborted) await session.query('select 1');
    }
  } finally {
    signal.removeEventListener('abort', stop);
    client.connection.stream.destroy();
  }
}
