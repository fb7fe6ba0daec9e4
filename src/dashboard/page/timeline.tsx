import type { ErrorRecord } from '../../job/errors/capture.ts';
import { plural, span } from './format.ts';
import type { JobData } from './job.tsx';
import { Empty, Status, Time } from './parts.tsx';

/** Newest first. */
export function Timeline({ job }: { job: JobData }) {
  const { status, attempt, startedAt, finishedAt, errors, omitted, output } = job;
  const hasOwnEntry = ['running', 'waiting', 'completed'].includes(status) && startedAt;
  if (!hasOwnEntry && errors.length === 0 && !output) return <Empty>It has not run{finishedAt ? '' : ' yet'}.</Empty>;
  return (
    <ol class="timeline">
      {hasOwnEntry ? (
        <li class={status}>
          <h3>
            Attempt {attempt} <Status status={status} />
            <span class="faint end">
              {finishedAt ? `ran ${span(Date.parse(finishedAt) - Date.parse(startedAt))} · ` : 'started '}
              <Time at={finishedAt ?? startedAt} />
            </span>
          </h3>
          <Fold title="Output" text={output} open />
        </li>
      ) : (
        output && (
          <li>
            <Fold title="Output of earlier runs" text={output} open />
          </li>
        )
      )}
      {errors.toReversed().map((error, i) => (
        <li key={`${error.round} ${error.attempt}`} class="failed">
          <h3>
            Attempt {error.attempt}
            {error.round > 1 && ` of round ${error.round}`} <span class="status failed">{error.cause}</span>
            <span class="faint end">
              {error.duration !== null && `ran ${span(error.duration)} · `}
              {error.peakMemory !== null && `peak ${Math.round(error.peakMemory / 1024 ** 2)} MB · `}
              <Time at={error.at} />
            </span>
          </h3>
          <Failure error={error} open={i === 0} />
          {error.lateOutcome && <p class="alert">It {error.lateOutcome.status} after its job had been reclaimed.</p>}
          <Fold title="Output" text={error.output} open={i === 0} />
        </li>
      ))}
      {omitted > 0 && <li class="faint">And {plural(omitted, 'earlier attempt')}.</li>}
    </ol>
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
  return (
    <>
      <p class="problem">
        {error.type}: {error.message}
      </p>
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

function Fold({ title, text, open }: { title: string; text?: string | null; open?: boolean }) {
  return text ? (
    <details open={open}>
      <summary>{title}</summary>
      <pre>{text}</pre>
    </details>
  ) : null;
}
