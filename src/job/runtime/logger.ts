import { format, types } from 'node:util';
import { LOG_LEVELS, type LogLevel, type TaskLogger } from '../api/task.ts';
import { captureError, captureFields, type ErrorRecord } from '../errors/capture.ts';

const MAX_MESSAGE_LENGTH = 65_536;

/** The job that a log line, printed text or uncaught error came from. That job may have ended since. */
export interface Origin {
  jobId: string;
  task: string;
}

export interface Logged {
  origin: Origin;
  level: LogLevel;
  message: string;
  fields: Record<string, unknown>;
  error?: ErrorRecord;
}

export function taskLogger(origin: Origin, write: (line: Logged) => void, bindings: object = {}): TaskLogger {
  return loggerOf(
    (level, [first, ...rest]) => {
      const error = types.isNativeError(first) ? captureError(first) : undefined;
      const hasFields = typeof first === 'object' && first !== null;
      const message = (hasFields ? format(...rest) : format(first, ...rest)) || (error?.message ?? '');
      const fields = { ...captureFields(bindings), ...(hasFields && !error ? captureFields(first) : {}) };
      write({ origin, level, message: message.slice(0, MAX_MESSAGE_LENGTH), fields, error });
    },
    (fields) => taskLogger(origin, write, { ...bindings, ...fields }),
  );
}

/** A logger that drops its lines while `isMuted`. */
export function withMute(log: TaskLogger, isMuted: () => boolean): TaskLogger {
  return loggerOf(
    (level, [first, ...rest]) => void (isMuted() || log[level](first, ...rest)),
    (fields) => withMute(log.child(fields), isMuted),
  );
}

function loggerOf(write: (level: LogLevel, args: unknown[]) => void, child: TaskLogger['child']): TaskLogger {
  const methods = LOG_LEVELS.map((level) => [level, (...args: unknown[]) => write(level, args)]);
  return { ...Object.fromEntries(methods), child };
}
