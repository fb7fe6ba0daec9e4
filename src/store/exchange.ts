import type { JobSettings } from '../job/options.ts';
import type { Claim, Outcome } from '../job/outcome.ts';
import { type LaneHead, type LaneHeadJson, toLaneHead } from './lane.ts';
import type { Session } from './session.ts';
import type { Registration } from './workers.ts';

export interface ClaimRequest {
  head: LaneHead;
  /** Jobs for idle children. */
  slots: number;
  /** Jobs that may wait in the worker. */
  ahead: number;
  /** The task's, for jobs that do not set their own. */
  maxAttempts: number;
}

export interface ClaimedJob extends Claim {
  attempt: number;
  options: JobSettings | null;
  /** JSON text, which only the child parses. */
  payload: string;
}

export interface ClaimReply {
  jobs: ClaimedJob[];
  /** Null when nothing more waits in the lane. */
  head: LaneHead | null;
  /** The job at the head may not be claimed ahead. */
  blocked: boolean;
}

export interface ExchangeReply {
  /** The lanes into which jobs were put back. */
  woken: LaneHead[];
  /** One for each request, or none at all if the lease is not in force. */
  claims: ClaimReply[];
}

/** Settles and claims in one commit. */
export async function exchange(
  session: Session,
  outcomes: readonly Outcome[],
  worker?: Registration,
  requests: readonly ClaimRequest[] = [],
): Promise<ExchangeReply> {
  const lanes = requests.map(({ head, slots, ahead, maxAttempts }) => [
    ...[head.task, head.queue, head.priority, head.runAt, head.id],
    ...[slots, ahead, maxAttempts],
  ]);
  const rows = await session.query('select * from runner.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)', [
    ...completions(outcomes.filter((outcome) => outcome.kind === 'completed')),
    ...failures(outcomes.filter((outcome) => outcome.kind === 'failed')),
    jsonOrNull(outcomes.filter((outcome) => outcome.kind === 'unstarted')),
    worker?.id,
    worker?.epoch,
    jsonOrNull(lanes),
  ]);
  const [woken, ...claims] = rows.map(([text]) => text as string);
  return { woken: (JSON.parse(woken as string) as LaneHeadJson[]).map(toLaneHead), claims: claims.map(parseReply) };
}

function completions(done: Extract<Outcome, { kind: 'completed' }>[]): (string | null)[] {
  if (done.length === 0) return [null, null, null, null];
  return [
    `{${done.map(({ id }) => id).join()}}`,
    `{${done.map(({ token }) => token).join()}}`,
    done.some(({ ttl }) => ttl !== undefined) ? `{${done.map(({ ttl }) => ttl ?? 'null').join()}}` : null,
    done.map(({ result }) => result).join('\n'),
  ];
}

function failures(failed: Extract<Outcome, { kind: 'failed' }>[]): (string | null)[] {
  const decisions = failed.map(({ id, token, failure, decision, ttl }) => ({
    id,
    token,
    cause: failure.cause,
    ...decision,
    ttl: ttl?.toString(),
  }));
  return [jsonOrNull(decisions), failed.map(({ failure }) => JSON.stringify(failure.error)).join('\n')];
}

function jsonOrNull(list: unknown[]): string | null {
  return list.length > 0 ? JSON.stringify(list) : null;
}

function parseReply(reply: string): ClaimReply {
  const [first, ...lines] = reply.split('\n');
  const [blocked, head] = JSON.parse(first as string) as [boolean, LaneHeadJson | null];
  return { blocked, head: head && toLaneHead(head), jobs: lines.map(parseJob) };
}

function parseJob(line: string): ClaimedJob {
  const afterId = line.indexOf('\t');
  const afterToken = line.indexOf('\t', afterId + 1);
  const afterAttempt = line.indexOf('\t', afterToken + 1);
  const afterOptions = line.indexOf('\t', afterAttempt + 1);
  return {
    id: line.slice(0, afterId),
    token: Number(line.slice(afterId + 1, afterToken)),
    attempt: Number(line.slice(afterToken + 1, afterAttempt)),
    options: afterOptions === afterAttempt + 1 ? null : JSON.parse(line.slice(afterAttempt + 1, afterOptions)),
    payload: line.slice(afterOptions + 1),
  };
}
