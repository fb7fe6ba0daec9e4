import type { tasksView } from '../views/tasks.ts';
import { Bars, Chart, highest } from './chart.tsx';
import { clock, count, size, span } from './format.ts';
import { useRequest } from './loading.ts';
import { Await, Empty, Ranges } from './parts.tsx';
import type { Answer } from './request.ts';
import { Link, type Params } from './route.tsx';
import { useSteady } from './steady.ts';

type Data = Answer<typeof tasksView>;
type Task = Data['tasks'][number];
type Figures = Task['periods'][number];

interface Measure {
  title: string;
  of(figures: Figures): number | null | undefined;
  format(value: number): string;
  tone: string;
  /** What the figure for the whole range is. */
  note: string;
  /** A phone has room for the others only. */
  isWide?: boolean;
}

const timing = (title: string, of: Measure['of'], tone: string, isWide: boolean): Measure => {
  return { title, of, format: span, tone, note: 'overall', isWide };
};

const MEASURES: Record<string, Measure> = {
  completed: {
    title: 'Completed',
    of: (each) => each.completed,
    format: count,
    tone: 'completed',
    note: 'in all',
    isWide: true,
  },
  failed: { title: 'Failed', of: (each) => each.failed, format: count, tone: 'failed', note: 'attempts in all' },
  run50: timing('Run p50', ({ run }) => run?.p50, 'running', true),
  run95: timing('Run p95', ({ run }) => run?.p95, 'running', false),
  wait50: timing('Wait p50', ({ wait }) => wait?.p50, 'waiting', true),
  wait95: timing('Wait p95', ({ wait }) => wait?.p95, 'waiting', false),
  cpu: {
    title: 'Processor',
    of: (each) => each.meanCpuTime,
    format: span,
    tone: 'retrying',
    note: 'on average',
    isWide: true,
  },
  memory: {
    title: 'Memory',
    of: (each) => each.peakMemory,
    format: size,
    tone: 'retrying',
    note: 'at most',
    isWide: true,
  },
};

function show({ of, format }: Measure, figures: Figures): string {
  const value = of(figures);
  return value == null ? '–' : format(value);
}

export function Tasks({ route }: { route: Params }) {
  const range = route.range ?? '24h';
  const { task } = route;
  const loaded = useRequest<Data>('tasks', { range, task });
  return (
    <>
      <div class="heading">
        <div>
          <h1>{task ?? 'Tasks'}</h1>
          <p class="faint">
            Attempts that have ended.{' '}
            {task && (
              <>
                See its <Link to={{ view: 'jobs', task }}>jobs</Link> and{' '}
                <Link to={{ view: 'dead', task }}>dead letters</Link>.
              </>
            )}
          </p>
        </div>
        <Ranges route={route} ranges={['1h', '24h']} chosen={range} />
      </div>
      <Await loaded={loaded}>
        {(data) =>
          !data.tasks[0] ? (
            <div class="card">
              <Empty>No attempt has ended in this range.</Empty>
            </div>
          ) : task ? (
            <Charts {...data} task={data.tasks[0]} />
          ) : (
            <Table tasks={data.tasks} route={route} />
          )
        }
      </Await>
    </>
  );
}

function Table({ tasks, route }: { tasks: Task[]; route: Params }) {
  const sort = Object.keys(MEASURES).find((name) => name === route.sort) ?? 'run95';
  const rank = (task: Task) => MEASURES[sort]?.of(task) ?? -1;
  const sorted = tasks.toSorted((a, b) => rank(b) - rank(a) || a.task.localeCompare(b.task));
  const { ref, rows } = useSteady<Task, HTMLTableSectionElement>(sorted, ({ task }) => task);
  const classOf = ({ isWide }: Measure) => (isWide ? 'number roomy' : 'number');
  return (
    <div class="card">
      <table class="tasks">
        <thead>
          <tr>
            <th>Task</th>
            {Object.entries(MEASURES).map(([name, measure]) => (
              <th key={name} class={classOf(measure)} aria-sort={name === sort ? 'descending' : undefined}>
                <Link to={{ ...route, sort: name }}>{measure.title}</Link>
              </th>
            ))}
            <th class="wide">Run p95 over time</th>
          </tr>
        </thead>
        <tbody ref={ref}>
          {rows.map(({ item, isGone }) => (
            <tr key={item.task} class={isGone ? 'gone' : undefined}>
              <td>
                <Link to={{ view: 'tasks', range: route.range, task: item.task }}>{item.task}</Link>
                {item.slowerSince && <p class="warning">slower since {clock(item.slowerSince)}</p>}
              </td>
              {Object.entries(MEASURES).map(([name, measure]) => (
                <td key={name} class={classOf(measure)}>
                  {show(measure, item)}
                </td>
              ))}
              <td class="wide running">
                <Bars values={item.trend} label={`Its highest p95 was ${span(highest(item.trend))}`} />
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

function Charts({ task, from, period }: Data & { task: Task }) {
  return (
    <>
      <p class="faint">
        {task.slowerSince && <strong class="warning">Slower since {clock(task.slowerSince)}. </strong>}
        Each bar is {span(period)}. {task.run && `The longest run took ${span(task.run.max)}. `}
        {task.wait && `The longest wait was ${span(task.wait.max)}.`}
      </p>
      <div class="charts pairs">
        {Object.values(MEASURES).map((measure) => {
          const values = task.periods.map((figures) => measure.of(figures) ?? null);
          const note = `${measure.note}; the highest bar is ${measure.format(highest(values))}`;
          return measure.of(task) == null ? null : (
            <Chart key={measure.title} {...{ ...measure, values, note, from, period }} summary={show(measure, task)} />
          );
        })}
      </div>
    </>
  );
}
