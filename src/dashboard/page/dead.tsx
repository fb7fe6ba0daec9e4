import { useState } from 'preact/hooks';
import type { DeadGroup } from '../../store/reports/browse.ts';
import { paging, useLoaded } from './fetching.ts';
import { count, plural } from './format.ts';
import { Action, Await, Empty, Filters, Time } from './parts.tsx';
import { Link, type Params, queryOf } from './route.tsx';

const MOST_SHOWN = 200;

export function DeadLetters({ route }: { route: Params }) {
  const pathFrom = (before?: string) => `dead${queryOf({ task: route.task, before })}`;
  const loaded = useLoaded(pathFrom(), paging<DeadGroup>(pathFrom, Infinity), ({ pages }) =>
    pages === 'one' ? 5000 : undefined,
  );
  const [news, setNews] = useState('');
  const done = (verb: string) => (changed: number) => {
    setNews(`${verb} ${plural(changed, 'job')}.`);
    loaded.reload();
  };
  return (
    <>
      <div class="heading">
        <div>
          <h1>Dead letters</h1>
          <p class="faint" role="status">
            {news || 'Jobs that have failed or crashed for good, by task and error.'}
          </p>
        </div>
        <Filters route={route} fields={['task']} fixed={{ view: 'dead' }} />
      </div>
      <Await loaded={loaded}>
        {({ items, pages }) => {
          const groups = merge(items);
          return (
            <div class="card">
              {groups.length === 0 && (
                <Empty>{route.task ? `No job of "${route.task}" is dead.` : 'No job is dead.'}</Empty>
              )}
              <ul class="groups">
                {groups.slice(0, MOST_SHOWN).map(({ task, group, count: size, error, id, at }) => {
                  // Only the jobs that are shown, not those that die in the meantime.
                  const body = { task, group, finishedBy: at };
                  return (
                    <li key={`${group} ${task}`}>
                      <strong class="size">{count(size)}</strong>
                      <div>
                        <Link to={{ view: 'jobs', status: 'dead', task, group }}>{task}</Link>
                        <p class="problem">{error}</p>
                        <p class="faint">
                          Latest: <Link to={{ job: id }}>#{id}</Link>, <Time at={at} />
                        </p>
                      </div>
                      {pages !== 'more' && (
                        <div class="actions">
                          <Action path="dead/retry" body={body} onDone={done('Retried')}>
                            Retry
                          </Action>
                          <Action
                            path="dead/purge"
                            body={body}
                            question={`Delete ${plural(size, 'job')} of ${task} for good?`}
                            onDone={done('Purged')}
                          >
                            Purge
                          </Action>
                        </div>
                      )}
                    </li>
                  );
                })}
              </ul>
              {pages === 'more' && <Empty>Counting older jobs…</Empty>}
              {groups.length > MOST_SHOWN && <Empty>And {plural(groups.length - MOST_SHOWN, 'smaller group')}.</Empty>}
            </div>
          );
        }}
      </Await>
    </>
  );
}

/** The pages come newest first. The largest group goes first. */
function merge(items: DeadGroup[]): DeadGroup[] {
  const groups = new Map<string, DeadGroup>();
  for (const item of items) {
    const key = `${item.group} ${item.task}`;
    const newer = groups.get(key);
    groups.set(
      key,
      newer ? { ...newer, count: newer.count + item.count, at: [newer.at, item.at].sort()[1] as string } : item,
    );
  }
  return [...groups.values()].sort((a, b) => b.count - a.count);
}
