import { useState } from 'preact/hooks';
import type { readSteps, StepRow } from '../../store/reports/steps.ts';
import { count, plural } from './format.ts';
import { useLoaded } from './loading.ts';
import { Await, Status, Time } from './parts.tsx';
import { type Answer, request } from './request.ts';
import { Link } from './route.tsx';

const PAGE = 100;
/** A wider workflow starts with its nested ones folded. */
const MOST_UNFOLDED = 10;

/** A workflow's calls, those that have failed first, with those of nested workflows below them. */
export function Steps({ id }: { id: string }) {
  const [limit, setLimit] = useState(PAGE);
  const loaded = useLoaded(`steps ${id}`, () =>
    request<Answer<typeof readSteps>>(`jobs/${id}/steps`, { limit: `${limit}` }),
  );
  const showMore = () => {
    setLimit(limit * 2);
    loaded.reload();
  };
  return (
    <Await loaded={loaded}>
      {({ counts, failed, items }) => (
        <ol class="tree">
          <li class="faint">
            {count(counts.completed)} of {plural(counts.total, 'step')} completed
            {counts.failed > 0 && `, ${count(counts.failed)} failed`}
          </li>
          {[...failed, ...items.filter(({ index }) => !failed.some((step) => step.index === index))].map((step) => (
            <Step key={step.index} step={step} startsOpen={counts.total <= MOST_UNFOLDED || step === failed[0]} />
          ))}
          {counts.total > items.length && (
            <li>
              <button type="button" onClick={showMore}>
                Show more
              </button>
            </li>
          )}
        </ol>
      )}
    </Await>
  );
}

function Step({ step, startsOpen }: { step: StepRow; startsOpen: boolean }) {
  const { index, id, task, status, hasFailed, error, signal, wakeAt, isWorkflow } = step;
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <li>
      <div>
        <span class="faint index">{index + 1}</span>
        {id ? (
          <Link to={{ job: id }}>
            {task} <span class="faint">#{id}</span>
          </Link>
        ) : task ? (
          <span>
            {task} <span class="faint">(its job has been deleted)</span>
          </span>
        ) : signal !== null ? (
          <span>
            wait for the signal <code class="chip">{signal}</code>{' '}
            {wakeAt && (status === 'waiting' || hasFailed) && (
              <span class="faint">
                {hasFailed ? 'timed' : 'times'} out <Time at={wakeAt} />
              </span>
            )}
          </span>
        ) : (
          <span>
            sleep{' '}
            {wakeAt && status !== 'abandoned' && (
              <span class="faint">
                {status === 'completed' ? 'ended' : 'ends'} <Time at={wakeAt} />
              </span>
            )}
          </span>
        )}
        {isWorkflow && (
          <button type="button" class="quiet" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? 'Hide steps' : 'Show steps'}
          </button>
        )}
        <span class="end">
          <Status status={status} />
        </span>
      </div>
      {error && <p class="problem">{error}</p>}
      {hasFailed && status !== 'failed' && status !== 'crashed' && (
        <p class="faint">It has been retried since, but the workflow has seen only its failure.</p>
      )}
      {id && isWorkflow && isOpen && <Steps id={id} />}
    </li>
  );
}
