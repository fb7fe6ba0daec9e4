import type { ErrorRecord } from '../../job/errors/capture.ts';
import { plural, size, span, withoutCodes } from './format.ts';
import type { JobData } from './job.tsx';
import { Empty, Status, Text, Time } from './parts.tsx';

/** In characters. A longer message, or one of several lines, is folded below its start. */
const HEADLINE = 300;

/** Newest first. Once a job has been retried by hand, each attempt names its round. */
export function Timeline({ job }: { job: JobData }) {
  const { round, finishedAt, attempts, omitted } = job;
  const hasNotRun = `It has not run${finishedAt ? '' : ' yet'}.`;
  if (attempts.length === 0 && round === 1) return <Empty>{hasNotRun}</Empty>;
  return (
    <ol class="timeline">
      {attempts[0]?.round !== round && (
        <li>
          <h3>Round {round}</h3>
          <p class="faint">No attempt has been made in it{finishedAt ? '' : ' yet'}.</p>
        </li>
      )}
      {attempts.map((attempt, i) => (
        <Attempt key={`${attempt.round} ${attempt.attempt}`} job={job} attempt={attempt} open={i === 0} />
      ))}
      {omitted > 0 && <li class="faint">And {plural(omitted, 'earlier attempt')}.</li>}
    </ol>
  );
}

function Attempt({ job, attempt, open }: { job: JobData; attempt: JobData['attempts'][number]; open: boolean }) {
  const { round, status, error, output } = attempt;
  const isLast = round === job.round && attempt.attempt === job.attempt;
  // The job's usage is of the last attempt that has ended, which is an earlier one while this is under way.
  const usage = isLast && (error || status === 'completed') ? job.usage : error && { ...error, cpuTime: null };
  const at = error?.at ?? (status && (job.finishedAt ?? job.startedAt));
  const facts = [
    usage?.duration != null && `ran ${span(usage.duration)}`,
    usage?.cpuTime != null && `processor ${span(usage.cpuTime)}`,
    usage?.peakMemory != null && `peak ${size(usage.peakMemory)}`,
  ].filter(Boolean);
  return (
    <li class={error ? 'failed' : status}>
      <h3>
        Attempt {attempt.attempt}
        {job.round > 1 && ` of round ${round}`}{' '}
        {error ? <span class="status failed">{error.cause}</span> : <Status status={status ?? 'no error'} />}
        <span class="faint end">
          {facts.map((fact) => `${fact} · `)}
          {status && !job.finishedAt && 'started '}
          {at && <Time at={at} />}
        </span>
      </h3>
      {error && <Failure error={error} open={open} />}
      {error?.lateOutcome && <p class="alert">It {error.lateOutcome.status} after its job had been reclaimed.</p>}
      <Fold title="Output" text={output} open={open} atEnd />
    </li>
  );
}

function Failure({
  error,
  open,
}: {
  error: Pick<ErrorRecord, 'type' | 'message' | 'stack' | 'args'> & { causedBy: unknown[] };
  open: boolean;
}) {
  const frames = error.stack?.match(/(?<=^ +)at .*/gm)?.join('\n');
  const message = withoutCodes(error.message).trim();
  const headline = message.split('\n', 1).join('').slice(0, HEADLINE);
  return (
    <>
      <p class="problem">
        {error.type}: {headline}
        {headline !== message && '…'}
      </p>
      <Fold title="Whole message" text={headline === message ? '' : message} open={open} />
      <Fold title="Stack" text={frames} open={open} />
      <Fold title="Details" text={Object.keys(error.args).length > 0 ? JSON.stringify(error.args, undefined, 2) : ''} />
      {error.causedBy.map((cause, i) => (
        <div key={i} class="cause">
          <span class="faint">Caused by</span>
          <Failure error={cause as ErrorRecord} open={false} />
        </div>
      ))}
    </>
  );
}

function Fold({ title, text, open, atEnd }: { title: string; text?: string; open?: boolean; atEnd?: boolean }) {
  return text ? (
    <details open={open}>
      <summary>{title}</summary>
      <Text text={text} atEnd={atEnd} />
    </details>
  ) : null;
}
