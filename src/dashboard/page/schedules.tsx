import type { listSchedules } from '../../store/reports/list-schedules.ts';
import { useRequest } from './loading.ts';
import { Await, Empty, Filters, Time } from './parts.tsx';
import { type Answer, serverNow } from './request.ts';
import { Link, type Params } from './route.tsx';

const SHOWN = 100;
/** In milliseconds. A tick that is later than this has found no worker. */
const OVERDUE = 10_000;

interface ScheduleRow {
  name?: string;
  task: string;
  cron: string;
  timeZone: string;
  nextAt: string | null;
  isServed?: boolean;
}

/** The modules' own schedules, and those made at run time. */
export function Schedules({ route: { task, after } }: { route: Params }) {
  const loaded = useRequest<Answer<typeof listSchedules>>('schedules', { task, after });
  return (
    <>
      <div class="heading">
        <h1>Schedules</h1>
        <Filters route={{ task }} fields={['task']} fixed={{ view: 'schedules' }} />
      </div>
      <Await loaded={loaded}>
        {(schedules) => (
          <div class="card">
            <ScheduleTable schedules={schedules.slice(0, SHOWN)} />
            {schedules.length > SHOWN && (
              <nav class="pages" aria-label="Pages">
                <Link to={{ view: 'schedules', task, after: schedules[SHOWN - 1]?.cursor }} class="end">
                  More →
                </Link>
              </nav>
            )}
          </div>
        )}
      </Await>
    </>
  );
}

export function ScheduleTable({ schedules }: { schedules: ScheduleRow[] }) {
  return schedules.length === 0 ? (
    <Empty>
      None here. Give a task the option <code>cron</code>, or call <code>queue.schedule</code>.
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
        {schedules.map(({ task, name = task, cron, timeZone, nextAt, isServed = true }, i) => (
          <tr key={`${i} ${name}`}>
            <td>
              <Link to={{ view: 'jobs', task }}>{task}</Link> {name !== task && <span class="faint">{name}</span>}
            </td>
            <td>
              <code class="chip">{cron}</code> <span class="faint">{timeZone}</span>
            </td>
            <td class="number">
              {!isServed ? <span class="problem">no worker has it</span> : nextAt ? <NextRun at={nextAt} /> : 'never'}
            </td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function NextRun({ at }: { at: string }) {
  return serverNow() - Date.parse(at) > OVERDUE ? (
    <span class="problem">
      due <Time at={at} />
    </span>
  ) : (
    <Time at={at} />
  );
}
