import { useState } from 'preact/hooks';
import type { DeadGroup, readDeadGroups, readMessages } from '../../store/reports/dead-groups.ts';
import { Action } from './action.tsx';
import { changeMatching } from './bulk.ts';
import { count, plural } from './format.ts';
import { useRequest } from './loading.ts';
import { Await, Empty, Filters, Time } from './parts.tsx';
import type { Answer } from './request.ts';
import { Link, type Params } from './route.tsx';
import { useSteady } from './steady.ts';

const MOST_MESSAGES = 20;

export function DeadLetters({ route }: { route: Params }) {
  const loaded = useRequest<Answer<typeof readDeadGroups>>('dead', { task: route.task });
  return (
    <>
      <div class="heading">
        <div>
          <h1>Dead letters</h1>
          <p class="faint">Jobs that have failed or crashed for good, by task and cause.</p>
        </div>
        <Filters route={route} fields={['task']} fixed={{ view: 'dead' }} />
      </div>
      <Await loaded={loaded}>
        {({ items, groups }) => (
          <div class="card" key={route.task}>
            <Groups groups={items} reload={loaded.reload} />
            {groups === 0 && <Empty>{route.task ? `No job of "${route.task}" is dead.` : 'No job is dead.'}</Empty>}
            {groups > items.length && <Empty>And {plural(groups - items.length, 'smaller group')}.</Empty>}
          </div>
        )}
      </Await>
    </>
  );
}

function Groups({ groups, reload }: { groups: DeadGroup[]; reload(): void }) {
  const { ref, rows } = useSteady<DeadGroup, HTMLUListElement>(groups, ({ task, group }) => `${group} ${task}`);
  return (
    <ul class="groups" ref={ref}>
      {rows.map(({ key, item, isGone }) => (
        <Group key={key} {...item} isGone={isGone} reload={reload} />
      ))}
    </ul>
  );
}

function Group(props: DeadGroup & { isGone: boolean; reload(): void }) {
  const { task, group, error, place, id, at, since, isGone, reload } = props;
  const [isOpen, setOpen] = useState(false);
  const filter = { status: 'dead', task, group };
  return (
    <li class={isGone ? 'gone' : undefined}>
      <strong class="size">{isGone ? 'gone' : count(props.count)}</strong>
      <div>
        <p>
          <Link to={{ view: 'jobs', ...filter }}>{task}</Link> {place && <code class="chip faint">{place}</code>}
        </p>

        <p class="faint">
          Latest: <Link to={{ job: id }}>#{id}</Link>, <Time at={at} />. First: <Time at={since} />.{' '}
          <button type="button" class="quiet" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            {isOpen ? 'Hide messages' : 'Show messages'}
          </button>
        </p>
        <p class="problem two-lines" title={error}>
          {error}
        </p>
      </div>
      <div class="actions">
        <Action run={() => changeMatching('retry', filter)} onDone={reload} isDisabled={isGone}>
          Retry
        </Action>
        <Action run={() => changeMatching('purge', filter)} onDone={reload} isDisabled={isGone} isDangerous>
          Purge
        </Action>
      </div>
      {isOpen && <Messages task={task} group={group} />}
    </li>
  );
}

function Messages({ task, group }: { task: string; group: string }) {
  const loaded = useRequest<Answer<typeof readMessages>>('dead/messages', { task, group });
  return (
    <div class="messages">
      <Await loaded={loaded}>
        {({ items, sampled }) => (
          <>
            <p class="faint">
              {plural(items.length, 'different message')} in its latest {plural(sampled, 'job')}
              {items.length > MOST_MESSAGES ? ', such as:' : ':'}
            </p>
            {items.slice(0, MOST_MESSAGES).map(({ text, count: times, id }) => (
              <p key={text}>
                <span class="faint">{count(times)}×</span> <Link to={{ job: id }}>{text}</Link>
              </p>
            ))}
          </>
        )}
      </Await>
    </div>
  );
}
