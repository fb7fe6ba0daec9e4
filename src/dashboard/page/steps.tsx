import { useState } from 'preact/hooks';
import type { StepRow } from '../../store/reports/browse.ts';
import { type Found, paging, useLoaded } from './fetching.ts';
import { Await, Status, Time } from './parts.tsx';
import { Link } from './route.tsx';

const PAGE = 100;
/** A wider workflow starts with its nested ones folded. */
const MOST_UNFOLDED = 10;

/** A workflow's calls, with those of nested workflows below them. */
export function Steps({ id, isLive }: { id: string; isLive: boolean }) {
  const [wanted, setWanted] = useState(PAGE);
  const search = paging<StepRow>((from = '0') => `jobs/${id}/steps?from=${from}`, wanted);
  const loaded = useLoaded<Found<StepRow>>(
    `${id} ${wanted} ${isLive}`,
    (_, isWanted) => search(() => {}, isWanted),
    () => (isLive ? 2000 : undefined),
  );
  return (
    <Await loaded={loaded}>
      {({ items, next }) => (
        <ol class="tree">
          {items.map((step) => (
            <Step key={step.index} step={step} startsOpen={items.length <= MOST_UNFOLDED} isLive={isLive} />
          ))}
          {next && (
            <li>
              <button type="button" onClick={() => setWanted(wanted * 2)}>
                Show more
              </button>
            </li>
          )}
        </ol>
      )}
    </Await>
  );
}

function Step({ step, startsOpen, isLive }: { step: StepRow; startsOpen: boolean; isLive: boolean }) {
  const { id, task, status, wakeAt, isWorkflow } = step;
  const [isOpen, setOpen] = useState(startsOpen);
  return (
    <li>
      <div>
        {id ? (
          <Link to={{ job: id }}>
            {task} <span class="faint">#{id}</span>
          </Link>
        ) : (
          <span>
            sleep <span class="faint">ends {wakeAt && <Time at={wakeAt} />}</span>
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
      {id && isWorkflow && isOpen && <Steps id={id} isLive={isLive} />}
    </li>
  );
}
