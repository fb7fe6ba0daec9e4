import { type Logger, pino } from 'pino';
import { prettyFactory } from 'pino-pretty';
import type { ErrorRecord } from '../job/capture.ts';
import { writeToStdout } from '../worker/log.ts';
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
  const write = (line: string) =>
    writeToStdout(prettify(line).replace(/[\u007f-\u009f\u202a-\u202e\u2066-\u2069]/g, harmless));
  return pino({}, { write });
}
