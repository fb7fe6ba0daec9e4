import { useRef } from 'preact/hooks';
import type { WorkerState } from '../../store/reports/activity.ts';
import { plural, span } from './format.ts';
import { Card, Empty, Status, Time } from './parts.tsx';
import { serverNow } from './request.ts';
import { Link } from './route.tsx';
import { isInUse, useSteady } from './steady.ts';

type Child = WorkerState['children'][number];

export function Workers({ workers }: { workers: WorkerState[] }) {
  const { ref, rows } = useSteady<WorkerState, HTMLDivElement>(workers, ({ id }) => `${id}`);
  return (
    <Card title="Workers">
      {workers.every(({ state }) => state === 'lost') && (
        <Empty>
          No worker is running. Start one with <code>runner start</code>.
        </Empty>
      )}
      <div ref={ref}>
        {rows.map(({ key, item, isGone }) => (
          <Worker key={key} {...item} isGone={isGone} />
        ))}
      </div>
    </Card>
  );
}

function Worker({ host, pid, state, seenAt, queues, children, isGone }: WorkerState & { isGone: boolean }) {
  const isLive = state === 'live' && !isGone;
  return (
    <div class="worker">
      <h3>
        {host} <span class="faint">pid {pid}</span> {!isLive && <Status status={isGone ? 'stopped' : state} />}
        <span class="faint end">
          {isLive ? (
            `${children.filter(({ job }) => job).length} of ${children.length} busy`
          ) : (
            <>
              last seen <Time at={seenAt} />
            </>
          )}
        </span>
      </h3>
      {isLive && queues && <p class="faint">Serves {queues.join(', ')}</p>}
      <ul class={isLive ? undefined : 'gone'}>
        {children.map((child, slot) => (
          <Slot key={slot} child={child} />
        ))}
      </ul>
    </div>
  );
}

/** While it is pointed at or has the focus, it keeps its job, so that a click or Enter opens the one that was seen. */
function Slot({ child }: { child: Child }) {
  const element = useRef<HTMLLIElement>(null);
  const shown = useRef(child);
  const isEarlier = Boolean(shown.current.job) && shown.current.job?.id !== child.job?.id && isInUse(element.current);
  if (!isEarlier) shown.current = child;
  const { pid, job, more, startedAt } = shown.current;
  return (
    <li ref={element} class={job && !isEarlier ? 'busy' : undefined}>
      {job ? <Link to={{ job: job.id }}>{`${job.task} #${job.id}`}</Link> : <span class="faint">idle</span>}
      <span class="faint">
        {isEarlier ? 'no longer here' : pid ? `pid ${pid}` : 'no process'}
        {!isEarlier && startedAt && ` · ${span(Math.max(serverNow() - Date.parse(startedAt), 0))}`}
        {!isEarlier && more ? ` · ${plural(more, 'other job')}` : ''}
      </span>
    </li>
  );
}
