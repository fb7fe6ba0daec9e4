// What a grant gives to one job.
import { statSync } from 'node:fs';
import { captureError } from '../../job/errors/capture.ts';
import { messageOf, PayloadError } from '../../job/errors/classes.ts';
import { parsePayload } from '../../job/json/parse.ts';
import { formatDuration } from '../../job/options/time.ts';
import type { Failure } from '../../job/rules/decide.ts';
import type { ClaimedJob } from '../types.ts';
import { folderFailure } from './job-folders.ts';
import type { Sandbox } from './sandbox.ts';

/** How long a grant's functions may take, in milliseconds. */
const TIME_LIMIT = 10_000;

/** All that is fixed when a child starts, and that can differ between the jobs of one task. */
export interface Terms extends Partial<Pick<Sandbox, 'network' | 'env' | 'input'>> {
  maxMemory: number | null;
}

/** Equal for two jobs only if the same child may serve both. */
export function fingerprintOf(terms: Terms): string {
  // A folder that has been made anew has the same path, but the sandbox still shows the old one.
  const folder = terms.input ? statSync(terms.input, { throwIfNoEntry: false }) : undefined;
  return JSON.stringify([terms, folder?.ino, folder?.birthtimeMs]);
}

/** Calls the grant's functions. Never rejects, and gives a failure in place of what they throw. */
export async function askGrant(
  forJob: NonNullable<Sandbox['forJob']>,
  { id, task, policy, payload: text }: ClaimedJob,
): Promise<Pick<Sandbox, 'network' | 'env'> | Failure> {
  let payload: unknown;
  try {
    payload = parsePayload(text);
  } catch (error) {
    return folderFailure(new PayloadError(messageOf(error)));
  }
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`It took over ${formatDuration(TIME_LIMIT)}`)), TIME_LIMIT).unref();
  });
  try {
    return await Promise.race([forJob({ id, task, key: policy.key || null, payload }), late]);
  } catch (thrown) {
    // Only the message is kept, since the error of a secret store may carry its request and its response.
    const { type, message } = captureError(thrown);
    return folderFailure(new Error(`The job did not run, because its grant's function failed. ${type}: ${message}`));
  } finally {
    clearTimeout(timer);
  }
}
