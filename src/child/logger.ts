import { format, types } from 'node:util';
import { captureError, captureFields } from '../job/capture.ts';
import { LOG_LEVELS, type LogLevel, type TaskLogger } from '../job/task.ts';
import { frame, type Logged, type Origin, Report } from './protocol.ts';
import { report } from './report.ts';

const LONGEST_MESSAGE = 65_536;

export function taskLogger(origin: Origin, bindings: object = {}): TaskLogger {
  const method =
    (level: LogLevel) =>
    (first: unknown, ...rest: unknown[]) => {
      const error = types.isNativeError(first) ? captureError(first) : undefined;
      const hasFields = typeof first === 'object' && first !== null;
      const message = (hasFields ? format(...rest) : format(first, ...rest)) || (error?.message ?? '');
      const fields = { ...captureFields(bindings), ...(hasFields && !error ? captureFields(first) : {}) };
      const logged: Logged = { origin, level, message: message.slice(0, LONGEST_MESSAGE), fields, error };
      report(frame(Report.Logged, logged));
    };
  return {
    ...(Object.fromEntries(LOG_LEVELS.map((level) => [level, method(level)])) as Omit<TaskLogger, 'child'>),
    child: (fields) => taskLogger(origin, { ...bindings, ...fields }),
  };
}
