import type { Command } from 'commander';
import type { Client } from '../../client/client.ts';
import { UsageError } from '../../job/errors/classes.ts';
import { encodeEnvelope } from '../../job/options/new-job.ts';
import { nearest } from '../../job/options/suggest.ts';
import { knownTaskNames } from '../../store/queries/workers/tasks.ts';
import { withClient } from '../connect.ts';
import { jobOptionsFrom, readJsonArgument } from '../input/job-options.ts';
import { printJson, printLines, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';

/** A script may run this command for every job, so the code for `--file` and `--wait` is imported only when needed. */
export async function enqueue(command: Command): Promise<void> {
  const [task, text] = command.args as [string, string | undefined];
  const {
    values: { file, wait, json, ...options },
    label,
  } = readFlags(command);
  if (file !== undefined && text !== undefined) throw new UsageError('Give a payload or --file, not both');
  const envelope = encodeEnvelope(task, jobOptionsFrom(options), label);
  const payload = readJsonArgument(text);

  await withClient(command, async (client) => {
    const ids =
      file === undefined
        ? [await client.add({ envelope, payload })]
        : await (await import('../input/add-file.ts')).addFile(client, envelope, String(file));
    const [first] = ids;
    if (!wait && json && file === undefined) printJson({ id: first });
    else if (!wait) await printLines(json ? asJsonArray(ids) : ids);
    if (first === undefined) return say(`${file} has no payloads, so no job was added`);
    // The jobs are already stored, so a failure of this check must not make the command look as if it had failed.
    await warnIfUnknown(client, task, Boolean(wait)).catch(() => {});
    if (wait)
      await (await import('../output/results.ts')).printResults(
        client,
        ids,
        json && file !== undefined ? 'array' : 'lines',
      );
  });
}

function* asJsonArray(ids: Iterable<string>): Generator<string> {
  let before = '[';
  for (const id of ids) {
    yield before === '[' ? before : `${before},`;
    before = `  { "id": "${id}" }`;
  }
  yield `${before}\n]`;
}

export async function warnIfUnknown(client: Client, task: string, waiting: boolean): Promise<void> {
  const known = await knownTaskNames(client.database);
  if (known.includes(task)) return;
  const near = nearest(task, known);
  if (known.length > 0)
    say(`warning: no worker has had a task "${task}" yet${near ? `. The nearest is "${near}"` : ''}`);
  else if (waiting) say('No worker has run here yet. Waiting for "runner start"');
}
