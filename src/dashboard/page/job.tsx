import { progressOf } from '../../job/api/progress-display.ts';
import type { Decoded } from '../../job/json/encode.ts';
import type { jobView } from '../views.ts';
import { request, useLoaded } from './fetching.ts';
import { Action, Await, Card, Status, Time } from './parts.tsx';
import { go, Link } from './route.tsx';
import { Steps } from './steps.tsx';
import { Timeline } from './timeline.tsx';

export type JobData = Decoded<Awaited<ReturnType<typeof jobView>>>;

export function Job({ id }: { id: string }) {
  const path = `jobs/${encodeURIComponent(id)}`;
  const loaded = useLoaded(
    path,
    () => request(path) as Promise<JobData>,
    ({ finishedAt }) => (finishedAt ? undefined : 1000),
  );
  return (
    <Await loaded={loaded}>
      {(job) => (
        <>
          <div class="heading">
            <h1>
              {job.task} <span class="faint">#{job.id}</span> <Status status={job.status} />
            </h1>
            <Actions job={job} path={path} reload={loaded.reload} />
          </div>
          <Facts job={job} />
          <div class="columns">
            <div>
              {job.isWorkflow && (
                <Card title="Steps">
                  <Steps id={job.id} isLive={!job.finishedAt} />
                </Card>
              )}
              <Card title="Attempts">
                <Timeline job={job} />
              </Card>
            </div>
            <div>
              {job.progress !== null && <Progress value={job.progress} />}
              <Card title="Payload">
                <pre>{job.payload}</pre>
              </Card>
              {job.result !== null && (
                <Card title="Result">
                  <pre>{job.result}</pre>
                </Card>
              )}
            </div>
          </div>
        </>
      )}
    </Await>
  );
}

function Actions({ job: { status, finishedAt }, path, reload }: { job: JobData; path: string; reload(): void }) {
  const isDead = Boolean(finishedAt) && status !== 'completed';
  return (
    <div class="actions">
      {(isDead || status === 'retrying') && (
        <Action path={`${path}/retry`} onDone={reload}>
          {isDead ? 'Retry' : 'Retry now'}
        </Action>
      )}
      {status === 'completed' && (
        <Action path={`${path}/rerun`} question="This job has completed. Run it again?" onDone={reload}>
          Run again
        </Action>
      )}
      {finishedAt ? (
        <Action
          key="purge"
          path={`${path}/purge`}
          question="Delete this job for good?"
          onDone={() => go({ view: 'jobs' })}
        >
          Purge
        </Action>
      ) : (
        <Action
          key="cancel"
          path={`${path}/cancel`}
          question="Cancel this job? If it is running, it is killed."
          onDone={reload}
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
    Parent: job.parentId && <Link to={{ job: job.parentId }}>#{job.parentId}</Link>,
    Priority: `${job.priority}`,
    Attempt: `${job.attempt} of ${job.maxAttempts}`,
    Added: time(job.createdAt),
    Due: ['pending', 'retrying'].includes(job.status) && time(job.runAt),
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
