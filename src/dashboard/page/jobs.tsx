import { STATUSES } from '../../job/api/job.ts';
import type { JobRow } from '../../store/reports/browse.ts';
import { paging, useLoaded } from './fetching.ts';
import { Await, Empty, Filters, Status, Time } from './parts.tsx';
import { Link, type Params, queryOf } from './route.tsx';

const ENOUGH = 50;

export function Jobs({ route }: { route: Params }) {
  const { status, task, queue, key, group, before } = route;
  const filter = { status, task, queue, key, group };
  const pathFrom = (next = before ?? undefined) => `jobs${queryOf({ ...filter, before: next })}`;
  // A search that had to go far is not repeated unasked.
  const loaded = useLoaded(pathFrom(), paging<JobRow>(pathFrom, ENOUGH), ({ pages }) =>
    pages === 'one' ? 2000 : undefined,
  );
  const isFiltered = Object.values(filter).some(Boolean);
  return (
    <>
      <div class="heading">
        <div>
          <h1>Jobs</h1>
          {group && <p class="faint">with one kind of error</p>}
        </div>
        <Filters route={route} fields={['task', 'queue', 'key']} fixed={{ view: 'jobs' }}>
          <label>
            status
            <select key={status} name="status" onChange={({ currentTarget }) => currentTarget.form?.requestSubmit()}>
              <option value="">any</option>
              {[...STATUSES, 'dead'].map((each) => (
                <option key={each} selected={each === status}>
                  {each}
                </option>
              ))}
            </select>
          </label>
        </Filters>
      </div>
      <Await loaded={loaded}>
        {({ items, next, pages }) => (
          <div class="card">
            {items.length > 0 && <Table jobs={items} />}
            {pages === 'more' && <Empty>Looking through older jobs…</Empty>}
            {pages !== 'more' && items.length === 0 && (
              <Empty>
                {isFiltered || before ? 'No job matches. ' : 'There are no jobs yet. Add one with '}
                {isFiltered || before ? <Link to={{ view: 'jobs' }}>Show all</Link> : <code>runner enqueue TASK</code>}
              </Empty>
            )}
            {(before || (next && pages !== 'more')) && (
              <nav class="pages" aria-label="Pages">
                {before && <Link to={{ view: 'jobs', ...filter }}>← Newest</Link>}
                {next && (
                  <Link to={{ view: 'jobs', ...filter, before: next }} class="end">
                    Older →
                  </Link>
                )}
              </nav>
            )}
          </div>
        )}
      </Await>
    </>
  );
}

function Table({ jobs }: { jobs: JobRow[] }) {
  return (
    <table class="jobs">
      <thead>
        <tr>
          <th>Job</th>
          <th>Status</th>
          <th class="wide">Queue</th>
          <th class="wide">Error or payload</th>
          <th class="number">Added</th>
        </tr>
      </thead>
      <tbody>
        {jobs.map(({ id, task, queue, status, attempt, createdAt, payload, error }) => (
          <tr key={id}>
            <td>
              <Link to={{ job: id }}>
                {task} <span class="faint">#{id}</span>
              </Link>
            </td>
            <td>
              <Status status={status} /> {attempt > 1 && <span class="faint wide">attempt {attempt}</span>}
            </td>
            <td class="wide">{queue}</td>
            <td class="wide">{error ? <span class="problem">{error}</span> : <code class="faint">{payload}</code>}</td>
            <td class="number faint">
              <Time at={createdAt} />
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}
