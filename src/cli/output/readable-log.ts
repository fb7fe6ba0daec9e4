import { type Logger, pino } from 'pino';
import { prettyFactory } from 'pino-pretty';
import type { ErrorRecord } from '../../job/errors/capture.ts';
import { writeToStdout } from '../../worker/monitor/log.ts';
import { formatTable } from './table.ts';
import { harmless } from './terminal.ts';

/** One line for each event, led by its job, with the stack below a job that is dead. */
export function readableLog(): Logger {
  const prettify = prettyFactory({
    singleLine: true,
    translateTime: 'SYS:HH:MM:ss',
    ignore: 'pid,hostname,jobId,task,stream,error,attempt,cause',
    messageFormat(line) {
      const { jobId, task, attempt, error, level, msg = '' } = line as Record<string, string | number | undefined>;
      const job = jobId === undefined ? '' : `${task} #${jobId}${Number(attempt) > 1 ? ` attempt ${attempt}` : ''}: `;
      const frames = Number(level) >= 50 && (error as ErrorRecord | undefined)?.stack?.match?.(/\n +at .*/g);
      return harmless(`${job}${msg}${frames ? frames.slice(0, 3).join('') : ''}`);
    },
  });
  // The fields are JSON text, in which only the controls that JSON leaves alone are still to be made harmless.
  const write = (line: string) => {
    const text =
      line.endsWith('"msg":"worker started"}\n') && !line.includes('"jobId"')
        ? banner(JSON.parse(line))
        : prettify(line);
    writeToStdout(text.replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, harmless));
  };
  return pino({}, { write });
}

const MOST_NAMED = 12;

function banner({
  database,
  tasks,
  queues,
  concurrency,
  timeout,
  maxAttempts,
  maxMemory,
}: Record<string, unknown> & Record<'tasks' | 'queues', string[]>): string {
  const others = tasks.length > MOST_NAMED ? `, and ${tasks.length - MOST_NAMED} more` : '';
  const rows = [
    ['  database', `${database}`],
    ['  tasks', tasks.slice(0, MOST_NAMED).join(', ') + others || 'none'],
    ['  queues', queues?.join(', ') ?? 'all'],
    [
      '  limits',
      `${concurrency} at once; by default timeout ${timeout ?? 'none'}, memory ${maxMemory ?? 'uncapped'}, attempts ${maxAttempts}`,
    ],
  ];
  return `worker started\n${formatTable(rows)}\n`;
}
