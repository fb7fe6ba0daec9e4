import { statSync } from 'node:fs';
import type { Client } from '../../client/client.ts';
import { formatSize } from '../../job/options/size.ts';
import { addJobs } from '../../store/queries/jobs/add-jobs.ts';
import { orElse } from '../../util/or-else.ts';
import { describeProgress } from '../output/progress-bar.ts';
import { progress } from '../output/terminal.ts';
import { IdRuns } from './id-runs.ts';
import { readPayloads } from './payload-file.ts';

/** Characters of payloads in one statement. */
const BATCH_SIZE = 1024 * 1024;

/** Adds a job for each payload in the file, all or nothing. */
export function addFile(client: Client, envelope: string, path: string): Promise<IdRuns> {
  const show = progress();
  const size = orElse(() => (path === '-' ? 0 : statSync(path).size), 0);
  let read = 0;
  const onRead = (bytes: number) => {
    read += bytes;
    if (read > BATCH_SIZE) show(describeProgress(size > 0 ? (read * 100) / size : `Read ${formatSize(read)}`));
  };
  return store(client, envelope, inBatches(readPayloads(path, onRead))).finally(() => show(''));
}

/** The next batch is read while the last is being stored. */
async function store(client: Client, envelope: string, batches: AsyncGenerator<string[], void>): Promise<IdRuns> {
  // A file that fits one batch holds no transaction open while it is read.
  const first = await batches.next();
  return client.database.transaction(async (session) => {
    const ids = new IdRuns();
    for (let batch = first; !batch.done; ) {
      const storing = addJobs(
        session,
        batch.value.map((payload) => ({ envelope, payload })),
      );
      const [stored, next] = await Promise.all([storing, batches.next()]);
      ids.add(stored);
      batch = next;
    }
    return ids;
  });
}

async function* inBatches(source: AsyncIterable<string[]>): AsyncGenerator<string[], void> {
  let batch: string[] = [];
  let size = 0;
  for await (const payloads of source) {
    for (const payload of payloads) {
      batch.push(payload);
      size += payload.length + 50;
      if (size < BATCH_SIZE) continue;
      yield batch;
      [batch, size] = [[], 0];
    }
  }
  yield batch;
}
