import { statSync } from 'node:fs';
import type { Command } from 'commander';
import { closest } from 'fastest-levenshtein';
import type { Client } from '../../client/client.ts';
import { orElse } from '../../job/capture.ts';
import { identifier } from '../../job/check.ts';
import { messageOf, UsageError } from '../../job/errors.ts';
import type { Job } from '../../job/job.ts';
import { payloadFromText } from '../../job/json-text.ts';
import { encodeEnvelope, encodePayload } from '../../job/new-job.ts';
import { formatSize } from '../../job/size.ts';
import { addJobs } from '../../store/add-jobs.ts';
import { progressOf } from '../../store/read-jobs.ts';
import { knownTaskNames } from '../../store/tasks.ts';
import { withClient } from '../connect.ts';
import { readFlags } from '../flags.ts';
import { IdRuns } from '../id-runs.ts';
import { readPayloads } from '../payload-file.ts';
import { describeProgress } from '../progress-bar.ts';
import { print, printJson, printLines, progress, say } from '../terminal.ts';

/** Characters of a file's payloads in one statement. */
const BATCH_SIZE = 1024 * 1024;
const PROGRESS_INTERVAL = 100;

export async function enqueue(command: Command): Promise<void> {
  const [task, text] = command.args as [string, string | undefined];
  const {
    values: { file, wait, json, uniqueKey, ...options },
    label,
  } = readFlags(command);
  if (file !== undefined && text !== undefined) throw new UsageError('Give a payload or --file, not both');
  if (uniqueKey !== undefined && options.unique) throw new UsageError('Give --unique or --unique-key, not both');
  if (uniqueKey !== undefined) options.unique = identifier(uniqueKey, '--unique-key');
  const envelope = encodeEnvelope(task, options, label);
  const payload = readArgument(text);

  const show = progress();
  await withClient(command, async (client) => {
    const ids =
      file === undefined
        ? new IdRuns().add([await client.add({ envelope, payload })])
        : await addFile(client, envelope, String(file), show).finally(() => show(''));
    if (!wait && json && file === undefined) printJson({ id: [...ids][0] });
    else if (!wait) await printLines(json ? asJsonArray(ids) : ids);
    if (ids.isEmpty) return say(`${file} has no payloads, so no job was added`);
    // The jobs are stored, and no failure from here on may suggest otherwise.
    await warnIfUnknown(client, task, Boolean(wait)).catch(() => {});
    if (!wait) return;
    const results: unknown[] = [];
    for (const id of ids) {
      const job = await finishedShowing(client, id, show);
      if (job.status !== 'completed') {
        say(job.status === 'cancelled' ? `Job ${id} was cancelled` : `Job ${id} ${job.status}: ${job.error}`);
        process.exitCode = 1;
      }
      if (json && file !== undefined) results.push(job.result);
      else if (job.status === 'completed') print(JSON.stringify(job.result));
    }
    if (json && file !== undefined) printJson(results);
  });
}

async function finishedShowing(client: Client, id: string, show: (message: string) => void): Promise<Job> {
  let isOver = false;
  const look = async () => {
    const value = await progressOf(client.database, id).catch(() => null);
    if (isOver) return;
    if (value !== null) show(describeProgress(value));
    timer.refresh();
  };
  const timer = setTimeout(look, PROGRESS_INTERVAL);
  return client.finished(id).finally(() => {
    isOver = true;
    clearTimeout(timer);
    show('');
  });
}

function* asJsonArray(ids: IdRuns): Generator<string> {
  let before = '[';
  for (const id of ids) {
    yield before === '[' ? before : `${before},`;
    before = `  { "id": "${id}" }`;
  }
  yield `${before}\n]`;
}

function readArgument(text: string | undefined): string {
  try {
    return text === undefined ? encodePayload() : payloadFromText(text);
  } catch (error) {
    throw new UsageError(messageOf(error));
  }
}

/** All or nothing. The next batch is read while the last is being stored. */
async function addFile(
  client: Client,
  envelope: string,
  path: string,
  show: (message: string) => void,
): Promise<IdRuns> {
  const size = orElse(() => (path === '-' ? 0 : statSync(path).size), 0);
  let read = 0;
  const onRead = (bytes: number) => {
    read += bytes;
    if (read > BATCH_SIZE) show(describeProgress(size > 0 ? (read * 100) / size : `Read ${formatSize(read)}`));
  };
  const batches = inBatches(readPayloads(path, onRead));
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

async function warnIfUnknown(client: Client, task: string, waiting: boolean): Promise<void> {
  const known = await knownTaskNames(client.database);
  if (known.includes(task)) return;
  if (known.length > 0)
    say(`warning: no worker has had a task "${task}" yet. The nearest is "${closest(task, known)}"`);
  else if (waiting) say('No worker has run here yet. Waiting for "runner start"');
}
