import type { Command } from 'commander';
import { type Logger, pino } from 'pino';
import { TaskException } from '../../job/errors/exception.ts';
import { integer, jobId } from '../../job/options/check.ts';
import { formatDuration } from '../../job/options/time.ts';
import type { Ending } from '../../job/rules/outcome.ts';
import { getStoredJob } from '../../store/reports/stored-job.ts';
import { resolveTarget, variablesOf } from '../../store/target/target.ts';
import { workerSettings } from '../../worker/options.ts';
import { rerun } from '../../worker/replay.ts';
import { withClient } from '../connect.ts';
import { describeError, describeUsage, indent } from '../output/attempts.ts';
import { plural, print, printJson, say } from '../output/terminal.ts';
import { readFlags } from '../settings/flags.ts';
import { readSettings } from '../settings/settings.ts';

const DEBUG_PORT = 9229;

export async function replay(command: Command): Promise<void> {
  const id = jobId(command.args[0], 'The id');
  const {
    values: { json, inspectBrk, ...values },
    label,
  } = readFlags(command);
  const port = inspectBrk === true ? DEBUG_PORT : inspectBrk;
  const inspect = port === undefined ? undefined : integer(0, 65_535)(port, label('inspectBrk'));
  const settings = workerSettings(await readSettings(command, { values, label }));
  const stop = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => stop.abort());

  const ending = await withClient(command, async ({ database }) => {
    const job = await getStoredJob(database, id);
    const env = variablesOf(resolveTarget(settings));
    return rerun({ id, job, database, settings, log: stderrLog(), env, inspect, signal: stop.signal });
  });
  if (ending.kind === 'failed' || ending.kind === 'unstarted') process.exitCode = 1;
  if (json) printJson(toJson(ending));
  else report(ending);
}

/** Streams what the task prints and logs to stderr, so that stdout holds only the result. */
function stderrLog(): Logger {
  const write = (line: string) => {
    const { level, msg, time: _time, jobId: _jobId, task: _task, stream, ...fields } = JSON.parse(line);
    const details = Object.keys(fields).length > 0 ? ` ${JSON.stringify(fields)}` : '';
    say(stream ? msg : `[${pino.levels.labels[level]}] ${msg}${details}`);
  };
  return pino({ level: 'trace', base: undefined }, { write });
}

function toJson(ending: Ending): object {
  const output = ending.output ?? null;
  switch (ending.kind) {
    case 'completed':
      return { status: 'completed', result: JSON.parse(ending.result), output };
    case 'failed':
      return {
        status: 'failed',
        error: {
          ...ending.failure.error,
          cause: ending.failure.cause,
          duration: ending.duration,
          peakMemory: ending.peakMemory,
        },
        output,
      };
    default:
      return { status: ending.kind === 'suspended' ? 'waiting' : 'pending', output };
  }
}

function report(ending: Ending): void {
  switch (ending.kind) {
    case 'completed':
      if (ending.chained?.length) say(`It would have chained ${plural(ending.chained.length, 'job')}`);
      return print(ending.result);
    case 'failed': {
      const { cause, error } = ending.failure;
      return say(`It failed (${cause})${describeUsage(ending)}\n${indent(describeError(new TaskException(error)))}`);
    }
    case 'suspended':
      return say(`The workflow would now wait for ${plural(ending.suspension.outstanding, 'step')}`);
    case 'snoozed':
      return say(`The job would now snooze for ${formatDuration(ending.delay)}`);
    case 'unstarted':
      return say('It was stopped before it started');
  }
}
