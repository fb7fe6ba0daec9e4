import type { StandardSchemaV1 } from '@standard-schema/spec';
import { orElse } from '../../util/or-else.ts';
import type { CheckedTask, TaskContext } from '../api/task.ts';
import { captureError, describeFailure } from '../errors/capture.ts';
import { messageOf, PayloadError, ResultError } from '../errors/classes.ts';
import { matchError } from '../errors/match.ts';
import { encodeJson, formatPath } from '../json/encode.ts';
import { parsePayload } from '../json/parse.ts';
import type { Failure } from '../rules/decide.ts';
import type { ChainedJob } from '../rules/follow-ups.ts';
import type { Ending } from '../rules/outcome.ts';
import { Context } from './context.ts';
import type { ReplayCache } from './resume.ts';

export type AttemptEnding = Exclude<Ending, { kind: 'unstarted' }>;

const MAX_ISSUES = 20;

let workflows: typeof import('./resume.ts') | undefined;

/** One attempt, or one resumption of a workflow, from the payload's text to the result's. Never rejects. */
export async function runAttempt(
  task: CheckedTask,
  payloadText: string,
  context: Context,
  replayCache: ReplayCache,
): Promise<AttemptEnding> {
  let payload: unknown;
  try {
    payload = parsePayload(payloadText);
  } catch (error) {
    return invalidValue('bad-payload', PayloadError.name, messageOf(error));
  }

  try {
    // A schema that throws has not found the payload invalid, so that counts as an ordinary error.
    const validation = task.payload && (await task.payload['~standard'].validate(payload));
    if (validation?.issues)
      return invalidValue(
        'bad-payload',
        PayloadError.name,
        validation.issues.slice(0, MAX_ISSUES).map(describeIssue).join('; '),
      );
    if (validation) payload = validation.value;
    if (!task.isWorkflow) {
      const result = await task.run(payload, Context.forTask(context));
      const steps = Context.runningSteps(context);
      if (steps) await steps;
      const chained = Context.close(context);
      return Context.snoozed(context) ?? completed(result, chained);
    }

    // Imported lazily, so that a child that runs no workflow does not load `node:crypto`.
    workflows ??= await import('./resume.ts');
    const resumed = await workflows.resumeWorkflow(
      (wf) => task.run(payload, wf as unknown as TaskContext),
      context,
      replayCache,
    );
    return resumed.kind === 'suspended'
      ? { kind: 'suspended', suspension: resumed.suspension }
      : completed(resumed.value, resumed.chained);
  } catch (thrown) {
    await Context.runningSteps(context);
    Context.close(context);
    return Context.snoozed(context) ?? { kind: 'failed', failure: failureFrom(thrown, task) };
  }
}

export function failureFrom(thrown: unknown, task: Pick<CheckedTask, 'retryOn' | 'noRetryOn'>): Failure {
  const error = captureError(thrown);
  // A step result that cannot be stored fails the job without a retry, as the job's own result would.
  const isBadStep = orElse(() => thrown instanceof ResultError, false);
  return isBadStep ? { cause: 'bad-result', error } : { cause: 'error', error, match: matchError(thrown, task) };
}

function completed(value: unknown, chained: ChainedJob[] | undefined): AttemptEnding {
  try {
    return { kind: 'completed', result: encodeJson(value ?? null, 'result', ResultError), chained };
  } catch (error) {
    return invalidValue('bad-result', ResultError.name, captureError(error).message);
  }
}

function invalidValue(cause: 'bad-payload' | 'bad-result', type: string, message: string): AttemptEnding {
  return { kind: 'failed', failure: { cause, error: describeFailure(type, message) } };
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  return `payload${formatPath(path.map((step) => (typeof step === 'object' ? step.key : step)))}: ${message}`;
}
