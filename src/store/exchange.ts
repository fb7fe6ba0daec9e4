import { fieldsOf } from '../job/fields.ts';
import type { Limits } from '../job/limits.ts';
import type { JobSettings } from '../job/options.ts';
import type { Claim, Outcome } from '../job/outcome.ts';
import { explicitTtl } from '../job/policy.ts';
import { type LaneHead, type LaneHeadJson, toLaneHead } from './lane.ts';
import { type Notice, toNotice } from './notices.ts';
import { chainOf, type Sequel, suspensionOf } from './sequels.ts';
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
  limits?: Limits;
}

export interface ClaimedJob extends Claim {
  attempt: number;
  waited: number;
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
  /** In milliseconds: how long its task's limit keeps the lane from giving more, unless a slot is freed. */
  stall?: number;
}

export interface ExchangeReply {
  /** Those that settling has sent. */
  notices: Notice[];
  /** The ids of completed jobs that could not be settled yet. */
  deferred: string[];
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
  const lanes = requests.map(({ head, slots, ahead, maxAttempts, limits }) => [
    ...[head.task, head.queue, head.priority, head.runAt, head.id],
    ...[slots, ahead, maxAttempts, limits],
  ]);
  const limited = requests.filter(({ limits }) => limits).map(({ head }) => head.task);
  const keyed = outcomes.filter(({ policy }) => policy.key !== undefined).map(({ id }) => id);
  const rows = await session.query(
    'select * from runner.exchange($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)',
    [
      ...completions(outcomes.filter((outcome) => outcome.kind === 'completed')),
      ...failures(outcomes.filter((outcome) => outcome.kind === 'failed')),
      releases(outcomes),
      outputs(outcomes),
      ...sequels(outcomes),
      orNull(keyed),
      worker?.id,
      worker?.epoch,
      jsonOrNull(lanes),
      orNull(limited),
    ],
  );
  const [notices, ...claims] = rows.map(([text]) => text as string);
  const news: { deferred?: string }[] = JSON.parse(notices as string);
  return {
    notices: news.flatMap((json) => toNotice(json) ?? []),
    deferred: news.flatMap(({ deferred }) => deferred ?? []),
    claims: claims.map(parseReply),
  };
}

function completions(done: Extract<Outcome, { kind: 'completed' }>[]): (string | null)[] {
  if (done.length === 0) return [null, null, null, null, null];
  done.sort((a, b) => Number(a.id) - Number(b.id));
  const runEnds: number[] = [];
  for (const [i, { id }] of done.entries()) if (Number(done[i + 1]?.id) !== Number(id) + 1) runEnds.push(i + 1);
  const ttls = done.map(({ policy }) => explicitTtl(policy, 'completed') ?? 'null');
  return [
    `{${done.map(({ id }) => id).join()}}`,
    `{${runEnds.join()}}`,
    `{${done.map(({ token }) => token).join()}}`,
    ttls.some((ttl) => ttl !== 'null') ? `{${ttls.join()}}` : null,
    done.map(({ result }) => result).join('\n'),
  ];
}

function failures(failed: Extract<Outcome, { kind: 'failed' }>[]): (string | null)[] {
  const decisions = failed.map(({ id, token, failure, decision, policy, duration, peakMemory }) => ({
    id,
    token,
    cause: failure.cause,
    ...decision,
    duration,
    peakMemory,
    ttl: explicitTtl(policy, 'dead')?.toString(),
  }));
  return [jsonOrNull(decisions), failed.map(({ failure }) => JSON.stringify(failure.error)).join('\n')];
}

function releases(outcomes: readonly Outcome[]): string | null {
  const released = outcomes.filter((outcome) => outcome.kind === 'unstarted' || outcome.kind === 'snoozed');
  return jsonOrNull(
    released.map((outcome) => ({
      id: outcome.id,
      token: outcome.token,
      delay: 'delay' in outcome ? outcome.delay : undefined,
    })),
  );
}

function outputs(outcomes: readonly Outcome[]): string | null {
  const lines = outcomes
    .filter(({ output, progress }) => output || progress)
    .map(({ id, token, output, progress }) => [id, token, output && JSON.stringify(output), progress].join('\t'));
  return lines.join('\n') || null;
}

function sequels(outcomes: readonly Outcome[]): unknown[] {
  const all: Sequel[] = [];
  const workflows = new Set<string>();
  const steps: string[] = [];
  for (const outcome of outcomes) {
    if (outcome.kind === 'suspended') {
      all.push(suspensionOf(outcome, outcome.suspension));
      workflows.add(outcome.id);
    }
    if (outcome.kind === 'completed' && outcome.chained?.length) all.push(chainOf(outcome, outcome.chained));
    // However its turn has ended, a step may have been cancelled meanwhile.
    if (outcome.policy.workflow === undefined) continue;
    workflows.add(outcome.policy.workflow);
    steps.push(outcome.id);
  }
  const arrays = [all.map(({ payloads }) => payloads), [...workflows], steps];
  return [jsonOrNull(all.map(({ json }) => json)), ...arrays.map(orNull)];
}

function orNull(list: string[]): string[] | null {
  return list.length > 0 ? list : null;
}

function jsonOrNull(list: unknown[]): string | null {
  return list.length > 0 ? JSON.stringify(list) : null;
}

function parseReply(reply: string): ClaimReply {
  const [first, ...lines] = reply.split('\n');
  const [blocked, head, stall] = JSON.parse(first as string) as [boolean, LaneHeadJson | null, number?];
  return { blocked, stall, head: head && toLaneHead(head), jobs: lines.map(parseJob) };
}

function parseJob(line: string): ClaimedJob {
  const [id = '', token, attempt, waited, options, payload = ''] = fieldsOf(line, 6);
  return {
    id,
    token: Number(token),
    attempt: Number(attempt),
    waited: Number(waited),
    options: options ? JSON.parse(options) : null,
    payload,
  };
}
