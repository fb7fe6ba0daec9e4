import { setTimeout as sleep } from 'node:timers/promises';
import { orElse } from '../job/or-else.ts';
import type { Database } from './database.ts';
import { type Notice, toNotice } from './notices.ts';
import { sessionOn } from './session.ts';

export interface NoticeListener {
  /** Called once the connection listens. Whatever was announced before then has been missed. */
  onListening(): void;
  onNotice(notice: Notice): void;
}

/**
 * Listens until `signal` aborts. Rejects when the connection breaks, or fails to answer
 * within `patience`: a connection that only listens would never notice that it has been cut off.
 */
export async function listenToNotices(
  database: Database,
  listener: NoticeListener,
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
    const notice = orElse(() => toNotice(JSON.parse(payload)), undefined);
    if (notice) listener.onNotice(notice);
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
