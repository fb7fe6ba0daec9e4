import { progressOf } from '../../job/api/progress-display.ts';
import type { ValueStart } from '../../store/reports/job-page.ts';
import type { ChangeName } from '../changes.ts';
import type { jobView } from '../views/job.ts';
import { Action, notify } from './action.tsx';
import { indentJson, size } from './format.ts';
import { useRequest } from './loading.ts';
import { Await, Card, Status, Text, Time } from './parts.tsx';
import { type Answer, request, serverNow } from './request.ts';
import { go, Link, type Params } from './route.tsx';
import { Steps } from './steps.tsx';
import { Timeline } from './timeline.tsx';

export type JobData = Answer<typeof jobView>;

export function Job({ route: { job: id, search } }: { route: Params }) {
  const loaded = useRequest<JobData>(`jobs/${/^\d+$/.test(id ?? '') ? id : 'invalid'}`);
  return (
    <Await loaded={loaded}>
      {(job) => (
        <>
          <div class="heading">
            <h1>
              {job.task} <span class="faint">#{job.id}</span>{' '}
              <Status status={job.isCancelling ? 'cancelling' : job.status} />
            </h1>
            <Actions job={job} reload={loaded.reload} />
          </div>
          {search && (
            <p class="faint">
              This job has that id. <Link to={{ view: 'jobs', search }}>Search for the text “{search}” instead</Link>
            </p>
          )}
          {job.worker?.isLost && (
            <p class="alert">
              Its worker is lost. The job {job.isCancelling ? 'is cancelled' : 'ends this attempt'} once another worker
              has reclaimed it.
            </p>
          )}
          <Facts job={job} />
          <div class="columns">
            <div>
              {job.isWorkflow && (
                <Card title="Steps">
                  <Steps id={job.id} />
                </Card>
              )}
              <Card title="Attempts">
                <Timeline job={job} />
              </Card>
            </div>
            <div>
              {job.progress !== null && <Progress value={job.progress} />}
              <Value id={job.id} title="Payload" value={job.payload} />
              {job.result !== null && <Value id={job.id} title="Result" value={job.result} />}
            </div>
          </div>
        </>
      )}
    </Await>
  );
}

/** Each button has a key of its own, so that the focus never passes from one to another that takes its place. */
function Actions({ job, reload }: { job: JobData; reload(): void }) {
  const { status, finishedAt, isCancelling, endedWorkflow: workflow } = job;
  const isDead = Boolean(finishedAt) && status !== 'completed';
  const isDelayed = status === 'pending' && Date.parse(job.runAt) > serverNow();
  const name = `${job.task} #${job.id}`;
  const change =
    (kind: ChangeName, news: string, question?: string, { id, round }: { id: string; round: number } = job) =>
    async () => {
      if (question && !confirm(question)) return undefined;
      await request(`jobs/${id}/${kind}`, {}, { round });
      if (kind === 'purge') go({ view: 'jobs' });
      return news;
    };
  const retry =
    isDead && workflow
      ? change(
          'retry',
          `Resumed ${workflow.task} #${workflow.id}.`,
          `${name} is a step of ${workflow.task} #${workflow.id}. Resume that workflow? Every step of it that has not completed runs again.`,
          workflow,
        )
      : change('retry', isDead ? `Retried ${name}.` : `${name} is due now.`);
  return (
    <div class="actions">
      {(isDead || status === 'retrying' || isDelayed) && (
        <Action key="retry" run={retry} onDone={reload}>
          {isDead ? 'Retry' : isDelayed ? 'Run now' : 'Retry now'}
        </Action>
      )}
      {status === 'completed' && (
        <Action
          key="rerun"
          run={change('rerun', `Retried ${name}.`, `${name} has completed. Run it again?`)}
          onDone={reload}
        >
          Run again
        </Action>
      )}
      {finishedAt ? (
        <Action
          key="purge"
          run={change('purge', `Purged ${name}.`, `Delete ${name} for good?`)}
          onDone={reload}
          isDangerous
        >
          Purge
        </Action>
      ) : (
        <Action
          key="cancel"
          run={change('cancel', `Asked to cancel ${name}.`, `Cancel ${name}? If it is running, it is killed.`)}
          onDone={reload}
          isDisabled={isCancelling}
          isDangerous
        >
          Cancel
        </Action>
      )}
    </div>
  );
}

function Facts({ job }: { job: JobData }) {
  const time = (at: string | null) => at && <Time at={at} />;
  const facts = {
    Queue: <Link to={{ view: 'jobs', queue: job.queue }}>{job.queue}</Link>,
    Key: job.key && <Link to={{ view: 'jobs', key: job.key }}>{job.key}</Link>,
    'Debounce key': job.debounceKey,
    Parent: job.parentId && <Link to={{ job: job.parentId }}>#{job.parentId}</Link>,
    Priority: `${job.priority}`,
    Round: job.round > 1 && `${job.round}`,
    Attempt: `${job.attempt} of ${job.maxAttempts}`,
    Worker: job.worker && `${job.worker.host}, pid ${job.worker.pid}`,
    Added: time(job.createdAt),
    Due: ['pending', 'retrying'].includes(job.status) && time(job.runAt),
    'Held back, ends': time(job.heldUntil),
    'Waits for': job.waitingFor.join(', '),
    Finished: time(job.finishedAt),
    Expires: time(job.expiresAt),
  };
  return (
    <dl class="card facts">
      {Object.entries(facts).map(
        ([name, value]) =>
          value && (
            <div key={name}>
              <dt class="faint">{name}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

function Value({ id, title, value }: { id: string; title: string; value: ValueStart }) {
  const isCut = new Blob([value.json]).size < value.size;
  const download = async () => {
    const { json } = await request<{ json: string }>(`jobs/${id}/values/${title.toLowerCase()}`);
    const href = URL.createObjectURL(new Blob([json], { type: 'application/json' }));
    Object.assign(document.createElement('a'), { href, download: `job-${id}-${title.toLowerCase()}.json` }).click();
    URL.revokeObjectURL(href);
  };
  const button = (
    <button type="button" class="quiet" onClick={() => download().catch(({ message }) => notify(message, true))}>
      This is its start. Download all {size(value.size)}
    </button>
  );
  return (
    <Card title={title} aside={isCut && button}>
      <Text text={indentJson(value.json) + (isCut ? '…' : '')} />
    </Card>
  );
}

function Progress({ value }: { value: unknown }) {
  const { percent, text } = progressOf(value);
  return (
    <Card title="Progress" aside={percent !== undefined && <strong>{Math.floor(percent)}%</strong>}>
      <div class="padded">
        {percent !== undefined && <progress max={100} value={percent} aria-label="Progress" />}
        <p>{text}</p>
      </div>
    </Card>
  );
}
