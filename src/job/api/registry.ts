// The types that tie a task's name to its payload and result. `runner types` fills them in.
import type { StandardSchemaV1 } from '@standard-schema/spec';
import type { Decoded } from '../json/encode.ts';

/** The modules of a project's tasks, by name. While this is empty, any task name and any payload typecheck. */
// biome-ignore lint/suspicious/noEmptyInterface: a project's declarations add to it
export interface Tasks {}

export type TaskName<Known = Tasks> = [keyof Known] extends [never] ? string : keyof Known & string;

type Exported<Known, Name> = Name extends keyof Known
  ? Known[Name] extends { default: infer Task }
    ? Task
    : Known[Name]
  : unknown;

type Handler<Payload, Result> = (payload: Payload, ctx: never) => Result;

/** The payload type of a task. */
export type PayloadOf<Name, Known = Tasks> =
  Exported<Known, Name> extends Handler<infer Payload, unknown>
    ? Payload
    : Exported<Known, Name> extends { payload?: StandardSchemaV1<infer Input, unknown> }
      ? Input
      : unknown;

// biome-ignore lint/suspicious/noConfusingVoidType: it is what a handler that returns nothing gives
type Stored<Result> = unknown extends Result ? unknown : Result extends undefined | void ? null : Decoded<Result>;

/** The result type of a task, after a round trip through JSON. */
export type ResultOf<Name, Known = Tasks> =
  Exported<Known, Name> extends
    | Handler<never, infer Result>
    | { run: Handler<never, infer Result> }
    | { '~types'?: { result: infer Result } }
    ? Stored<Awaited<Result>>
    : unknown;

/** The arguments that follow a task's name. The payload is optional if `{}` is a valid one. */
export type PayloadAnd<Options, Name, Known = Tasks> =
  Record<never, never> extends PayloadOf<Name, Known>
    ? [payload?: PayloadOf<Name, Known>, options?: Options]
    : [payload: PayloadOf<Name, Known>, options?: Options];

/** A job's id, which remembers the type of its result. */
export type IdOf<Result> = string & { readonly '~result'?: Result };

export type AnySignals = Record<string, unknown>;

/** The signals that a project's workflows have declared, as a union with a member for each workflow. */
type DeclaredSignals<Known> = {
  [Name in keyof Known]: Exported<Known, Name> extends { '~types'?: { signals: infer Signals } }
    ? unknown extends Signals
      ? never
      : string extends keyof Signals
        ? never
        : Signals
    : never;
}[keyof Known];

type ValueIn<Signals, Name> = Signals extends unknown ? (Name extends keyof Signals ? Signals[Name] : never) : never;

/** The type of a signal's value, in whichever workflows have declared its name. Any other name takes any value. */
export type SignalValue<Name, Known = Tasks> = [ValueIn<DeclaredSignals<Known>, Name>] extends [never]
  ? unknown
  : ValueIn<DeclaredSignals<Known>, Name>;
