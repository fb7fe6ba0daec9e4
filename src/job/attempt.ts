import type { StandardSchemaV1 } from '@standard-schema/spec';
import { captureError, describeFailure } from './capture.ts';
import type { Failure } from './decide.ts';
import { messageOf, PayloadError, ResultError } from './errors.ts';
import { encodeJson, formatPath } from './json.ts';
import { parsePayload } from './json-text.ts';
import { matchError } from './match.ts';
import type { Ending } from './outcome.ts';
import type { CheckedTask, TaskContext } from './task.ts';

/** One attempt, from the payload's text to the result's. Never rejects. */
export async function runAttempt(
  task: CheckedTask,
  payloadText: string,
  context: TaskContext,
): Promise<Exclude<Ending, { kind: 'unstarted' }>> {
  let payload: unknown;
  try {
    payload = parsePayload(payloadText);
  } catch (error) {
    return unusable('bad-payload', PayloadError.name, messageOf(error));
  }

  let result: unknown;
  try {
    // A schema that throws has not judged the payload, so that is an ordinary error.
    const verdict = task.payload && (await task.payload['~standard'].validate(payload));
    if (verdict?.issues)
      return unusable('bad-payload', PayloadError.name, verdict.issues.map(describeIssue).join('; '));
    result = await task.run(verdict ? verdict.value : payload, context);
  } catch (thrown) {
    return { kind: 'failed', failure: failureFrom(thrown, task) };
  }

  try {
    return { kind: 'completed', result: encodeJson(result ?? null, 'result', ResultError) };
  } catch (error) {
    return unusable('bad-result', ResultError.name, captureError(error).message);
  }
}

export function failureFrom(thrown: unknown, task: Pick<CheckedTask, 'retryOn' | 'noRetryOn'>): Failure {
  return { cause: 'error', error: captureError(thrown), match: matchError(thrown, task) };
}

function unusable(cause: 'bad-payload' | 'bad-result', type: string, message: string): Ending & { kind: 'failed' } {
  return { kind: 'failed', failure: { cause, error: describeFailure(type, message) } };
}

function describeIssue({ path = [], message }: StandardSchemaV1.Issue): string {
  return `payload${formatPath(path.map((step) => (typeof step === 'object' ? step.key : step)))}: ${message}`;
}
