import type { Decoded } from '../../job/json/encode.ts';
import type { overview } from '../views.ts';
import { Chart } from './chart.tsx';
import { request, useLoaded } from './fetching.ts';
import { count, rate, span } from './format.ts';
import { Action, Await, Card, Empty, Status, Time } from './parts.tsx';
import { Link, type Params, queryOf } from './route.tsx';

type Data = Decoded<Awaited<ReturnType<typeof overview>>>;

export function Overview({ route: { range } }: { route: Params }) {
  const path = `overview${queryOf({ range })}`;
  const loaded = useLoaded(
    path,
    () => request(path) as Promise<Data>,
    ({ countedAgo, countProblem }) => (countedAgo === null && !countProblem ? 100 : 2000),
  );
  return (
    <Await loaded={loaded}>
      {(data) => (
        <>
          <div class="heading">
            <div>
              <h1>Overview</h1>
              <p class="faint">{data.database}</p>
            </div>
            <nav class="segments" aria-label="Time range">
              {['5m', '15m', '1h'].map((each) => (
                <Link key={each} to={{ range: each }} current={each === (range ?? '5m')}>
                  {each}
                </Link>
              ))}
            </nav>
          </div>
          {data.countProblem && (
            <p class="alert" role="alert">
              The jobs could not be counted. {data.countProblem}
            </p>
          )}
          <Totals {...data} />
          <Charts {...data} />
          <div class="columns">
            <div>
              <Queues {...data} reload={loaded.reload} />
              <Schedules {...data} />
            </div>
            <Workers {...data} />
          </div>
        </>
      )}
    </Await>
  );
}

function Totals({ statuses, countedAgo }: Data) {
  return (
    <nav class="totals" aria-label="Jobs by status">
      {Object.entries(statuses).map(([status, total]) => (
        <Link key={status} to={{ view: 'jobs', status }} class="card">
          <Status status={status} />
          <strong>{countedAgo === null ? '…' : count(total)}</strong>
        </Link>
      ))}
    </nav>
  );
}

function Charts({ activity, period }: Data) {
  type Period = Data['activity'][number];
  const sum = (of: (each: Period) => number) => activity.reduce((total, each) => total + of(each), 0);
  const series = (of: (each: Period) => number) => activity.map((each) => ({ at: each.at, value: of(each) }));
  const perSecond = (title: string, name: 'completed' | 'failed') => {
    const of = (each: Period) => (each[name] / period) * 1000;
    return (
      <Chart title={title} tone={name} points={series(of)} summary={rate(sum(of) / activity.length)} format={rate} />
    );
  };
  const ended = ({ completed, failed }: Period) => completed + failed;
  const meanWait = span(sum(({ waited }) => waited) / (sum(ended) || 1));
  return (
    <div class="charts">
      {perSecond('Completed', 'completed')}
      {perSecond('Failed attempts', 'failed')}
      <Chart
        title="Waiting time"
        tone="running"
        points={series((each) => each.waited / (ended(each) || 1))}
        summary={meanWait}
        format={span}
      />
    </div>
  );
}

function Queues({ queues, countedAgo, reload }: Data & { reload(): void }) {
  const isOld = countedAgo !== null && countedAgo > 5000;
  return (
    <Card title="Queues" aside={isOld && <span class="faint">counted {span(countedAgo)} ago</span>}>
      <table>
        <thead>
          <tr>
            <th>Name</th>
            <th class="number">Due</th>
            <th class="number wide">Later</th>
            <th class="number wide">Running</th>
            <th class="number">Oldest</th>
            <th aria-label="Actions" />
          </tr>
        </thead>
        <tbody>
          {queues.map(({ name, paused, due, scheduled, running, age }) => (
            <tr key={name}>
              <td>
                <Link to={{ view: 'jobs', queue: name }}>{name}</Link> {paused && <Status status="paused" />}
              </td>
              <td class="number">{count(due)}</td>
              <td class="number wide">{count(scheduled)}</td>
              <td class="number wide">{count(running)}</td>
              <td class="number">{due > 0 ? span(age) : '–'}</td>
              <td class="number">
                <Action path="queues" body={{ name, paused: !paused }} onDone={reload}>
                  {paused ? 'Resume' : 'Pause'}
                </Action>
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </Card>
  );
}

function Workers({ workers }: Data) {
  return (
    <Card title="Workers">
      {workers.length === 0 && (
        <Empty>
          No worker is running. Start one with <code>runner start</code>.
        </Empty>
      )}
      {workers.map(({ id, host, pid, silent, children }) => (
        <div key={id} class="worker">
          <h3>
            {host} <span class="faint">pid {pid}</span> {silent && <Status status="silent" />}
            <span class="faint end">
              {children.filter(({ job }) => job).length} of {children.length} busy
            </span>
          </h3>
          <ul>
            {children.map(({ pid: child, job, startedAt }, slot) => (
              <li key={slot} class={job ? 'busy' : ''}>
                {job ? <Link to={{ job: job.id }}>{`${job.task} #${job.id}`}</Link> : <span class="faint">idle</span>}
                <span class="faint">
                  pid {child ?? '…'}
                  {startedAt && ` · ${span(Math.max(Date.now() - Date.parse(startedAt), 0))}`}
                </span>
              </li>
            ))}
          </ul>
        </div>
      ))}
    </Card>
  );
}

function Schedules({ schedules }: Data) {
  return (
    <Card title="Schedules">
      {schedules.length === 0 ? (
        <Empty>
          None. Give a task the option <code>cron</code>.
        </Empty>
      ) : (
        <table>
          <thead>
            <tr>
              <th>Task</th>
              <th>Schedule</th>
              <th class="number">Next run</th>
            </tr>
          </thead>
          <tbody>
            {schedules.map(({ task, schedule, timeZone, next }) => (
              <tr key={task}>
                <td>
                  <Link to={{ view: 'jobs', task }}>{task}</Link>
                </td>
                <td>
                  <code class="chip">{schedule}</code> <span class="faint">{timeZone}</span>
                </td>
                <td class="number">{next ? <Time at={next} /> : <span class="faint">no worker has it</span>}</td>
              </tr>
            ))}
          </tbody>
        </table>
      )}
    </Card>
  );
}
