import type { ErrorRecord } from './capture.ts';
import { brand, descendsFrom, ERROR_CLASSES, TaskFailedError } from './classes.ts';

type ErrorClass = abstract new (...args: never[]) => Error;

const BUILT_IN = [Error, AggregateError, EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/** An error as it is stored on a job. */
export class TaskException implements ErrorRecord {
  readonly type: string;
  declare readonly className?: string;
  readonly message: string;
  readonly module: string | null;
  readonly args: Record<string, unknown>;
  readonly stack: string | null;
  readonly causedBy: TaskException[];

  static {
    brand(TaskException.prototype, 'TaskException');
  }

  static [Symbol.hasInstance](value: unknown): boolean {
    return descendsFrom(value, TaskException.prototype);
  }

  constructor(record: ErrorRecord) {
    this.type = record.type;
    if (record.className !== undefined) this.className = record.className;
    this.message = record.message;
    this.module = record.module;
    this.args = record.args;
    this.stack = record.stack;
    this.causedBy = record.causedBy.map((inner) => new TaskException(inner));
  }

  toString(): string {
    return this.message === '' ? this.type : `${this.type}: ${this.message}`;
  }

  /**
   * Rebuilds the error as its own class, if that is built in, this package's or among `classes`, and otherwise as a
   * `TaskFailedError`. No constructor of yours is called and nothing is imported.
   */
  toError(classes: readonly ErrorClass[] = []): Error {
    const known =
      classes.find(({ name }) => name === this.className) ??
      [...classes, ...Object.values(ERROR_CLASSES), ...BUILT_IN].find(({ name }) => name === this.type);
    const error: Error = Reflect.construct(Error, [known ? this.message : String(this)], known ?? TaskFailedError);
    const define = (key: string, value: unknown, enumerable: boolean) =>
      Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
    // A stored property must not hide a method such as `toString`.
    for (const [key, value] of Object.entries(this.args)) if (!(key in Error.prototype)) define(key, value, true);
    if (known) define('name', this.type, false);
    define('stack', this.stack ?? String(this), false);
    const inner = this.causedBy.map((cause) => cause.toError(classes));
    if (error instanceof AggregateError || inner.length > 1) define('errors', inner, false);
    else if (inner.length === 1) define('cause', inner[0], false);
    return error;
  }
}
