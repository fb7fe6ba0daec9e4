import { useRef, useState } from 'preact/hooks';
import { STATUSES } from '../../job/api/job.ts';
import type { JobRow } from '../../store/reports/browse.ts';
import { Action } from './action.tsx';
import { BULK, type BulkChange, changeJobs, changeMatching, describeFilter } from './bulk.ts';
import { count, plural, span } from './format.ts';
import { type JobList, loadJobs } from './job-list.ts';
import { useLoaded } from './loading.ts';
import { Await, Empty, Filters, Status, Time } from './parts.tsx';
import { server, serverNow } from './request.ts';
import { Link, type Params, queryOf } from './route.tsx';
import { isInUse } from './steady.ts';

/** In milliseconds. A list that lacks the jobs of longer than this says so. */
const BEHIND = 4000;

/** The jobs as they were when they were ticked, or all that match the filter. */
type Selection = JobRow[] | 'all';

export function Jobs({ route }: { route: Params }) {
  const { status, task, queue, key, search, group, before } = route;
  const filter = { status, task, queue, key, search, group };
  return (
    <>
      <div class="heading">
        <div>
          <h1>Jobs</h1>
          {(search || group) && (
            <p class="faint">
              with {describeFilter({ search, group })}.{' '}
              <Link to={{ view: 'jobs', status, task, queue, key }}>Clear</Link>
            </p>
          )}
        </div>
        <Filters route={route} fields={['task', 'queue', 'key']} fixed={{ view: 'jobs', search, group }}>
          <label>
            status
            <select name="status" onChange={({ currentTarget }) => currentTarget.form?.requestSubmit()}>
              <option value="">any</option>
              {[...STATUSES, 'dead'].map((each) => (
                <option key={each}>{each}</option>
              ))}
            </select>
          </label>
        </Filters>
      </div>
      <List key={queryOf(route)} filter={filter} before={before} />
    </>
  );
}

function List({ filter, before }: { filter: Params; before: Params[string] }) {
  const [selection, select] = useState<Selection>([]);
  const table = useRef<HTMLDivElement>(null);
  const isHeld = useRef<() => boolean>(() => false);
  isHeld.current = () => isInUse(table.current) || (selection !== 'all' && selection.length > 0);
  const params = { ...filter, before };
  const loaded = useLoaded<JobList>(`jobs${queryOf(params)}`, (loading) =>
    loadJobs(params, loading, () => isHeld.current()),
  );
  const onDone = () => {
    select([]);
    loaded.reload();
  };
  return (
    <Await loaded={loaded}>
      {(list) => (
        <div class="card">
          <div class="toolbar">
            {!server.isReadOnly && list.items.length > 0 && (
              <Changes filter={filter} shown={list.items} selection={selection} select={select} onDone={onDone} />
            )}
            <Reach list={list} />
          </div>
          <div ref={table}>
            {list.items.length > 0 && <Table jobs={list.items} selection={selection} select={select} />}
          </div>
          {!list.isSearching && list.items.length === 0 && <NoJobs isFiltered={queryOf(params) !== '?'} />}
          {(before || (list.next && !list.isSearching)) && (
            <nav class="pages" aria-label="Pages">
              {before && <Link to={{ view: 'jobs', ...filter }}>← Newest</Link>}
              {list.next && !list.isSearching && (
                <Link to={{ view: 'jobs', ...filter, before: list.next }} class="end">
                  Older →
                </Link>
              )}
            </nav>
          )}
        </div>
      )}
    </Await>
  );
}

function NoJobs({ isFiltered }: { isFiltered: boolean }) {
  return isFiltered ? (
    <Empty>
      No job matches. <Link to={{ view: 'jobs' }}>Show all</Link>
    </Empty>
  ) : (
    <Empty>
      There are no jobs yet. Add one with <code>runner enqueue TASK</code>
    </Empty>
  );
}

/** Says what the list may lack: the jobs that it has not reached yet, or those that are newer than it. */
function Reach({ list: { isSearching, looked, backTo, listedAt, next, items } }: { list: JobList }) {
  const behind = serverNow() - listedAt;
  const reach = next === null ? 'Looked through every job. ' : '';
  return (
    <p class="faint reach">
      {isSearching && backTo ? (
        <>
          Searching… looked through {plural(looked, 'job')}, back to <Time at={backTo} />
        </>
      ) : (
        `${looked > 0 || items.length === 0 ? reach : ''}${behind > BEHIND ? `Lacks the jobs of the last ${span(behind)}.` : ''}`
      )}
    </p>
  );
}

interface Selecting {
  selection: Selection;
  select(selection: Selection): void;
}

function Changes(props: Selecting & { filter: Params; shown: JobRow[]; onDone(): void }) {
  const { filter, shown, selection, select, onDone } = props;
  const isAll = selection === 'all';
  const run = (change: BulkChange) => {
    const errors = (isAll ? shown : selection).flatMap(({ error, status }) =>
      error && (BULK[change].statuses as string[]).includes(status) ? error : [],
    );
    return isAll
      ? changeMatching(change, filter, errors)
      : changeJobs(change, selection, 'that you have selected', errors);
  };
  return (
    <div class="actions">
      {([filter.status === 'pending' ? 'hurry' : 'retry', 'cancel', 'purge'] as const).map((change) => (
        <Action
          key={change}
          run={() => run(change)}
          onDone={onDone}
          isDisabled={!isAll && selection.length === 0}
          isDangerous={change === 'cancel' || change === 'purge'}
        >
          {BULK[change].verb}
        </Action>
      ))}
      <label>
        <input type="checkbox" checked={isAll} onChange={() => select(isAll ? [] : 'all')} /> All that match
      </label>
      <span class="faint selected">{!isAll && selection.length > 0 && `${count(selection.length)} selected`}</span>
    </div>
  );
}

function Table({ jobs, selection, select }: Selecting & { jobs: JobList['items'] }) {
  const ticked = selection === 'all' ? jobs : selection;
  const tick = (these: JobRow[], label: string) => {
    const rest = ticked.filter(({ id }) => !these.some((job) => job.id === id));
    const isTicked = ticked.length - rest.length === these.length;
    const toggle = () => select(isTicked ? rest : [...rest, ...these]);
    return <input type="checkbox" aria-label={label} checked={isTicked} onChange={toggle} />;
  };
  return (
    <table class="jobs">
      <thead>
        <tr>
          {!server.isReadOnly && <td class="tick">{tick(jobs, 'Select the jobs on this page')}</td>}
          <th class="job">Job</th>
          <th class="state">Status</th>
          <th class="wide short">Queue</th>
          <th class="wide">Error or payload</th>
          <th class="number short">Added</th>
        </tr>
      </thead>
      <tbody>
        {jobs.map((job) => {
          const { id, task, queue, status, isCancelling, isGone, attempt, createdAt, payload, error } = job;
          return (
            <tr key={id} class={isGone ? 'gone' : undefined}>
              {!server.isReadOnly && <td class="tick">{tick([job], `Select job ${id}`)}</td>}
              <td>
                <Link to={{ job: id }}>
                  {task} <span class="faint">#{id}</span>
                </Link>
              </td>
              <td>
                <Status status={isGone ? 'deleted' : isCancelling ? 'cancelling' : status} />{' '}
                {attempt > 1 && <span class="faint wide">attempt {attempt}</span>}
              </td>
              <td class="wide">{queue}</td>
              <td class="wide" title={error ?? payload}>
                {error ? <span class="problem">{error}</span> : <code class="faint">{payload}</code>}
              </td>
              <td class="number faint">
                <Time at={createdAt} />
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}
