import { render } from 'preact';
import { useEffect, useLayoutEffect, useRef, useState } from 'preact/hooks';
import { Note } from './action.tsx';
import { DeadLetters } from './dead.tsx';
import { span } from './format.ts';
import { Job } from './job.tsx';
import { Jobs } from './jobs.tsx';
import { CHANGED, freshness, redraw } from './loading.ts';
import { Overview } from './overview.tsx';
import { request, server, TOKEN, takeTokenFromLink } from './request.ts';
import { go, Link, type Params, useRoute } from './route.tsx';
import { Schedules } from './schedules.tsx';
import { Tasks } from './tasks.tsx';

const THEME = 'pg-runner theme';
/** In milliseconds: data is stale once two refreshes are overdue. */
const STALE = 6000;
const VIEWS = [
  { view: undefined, title: 'Overview', View: Overview },
  { view: 'tasks', title: 'Tasks', View: Tasks },
  { view: 'jobs', title: 'Jobs', View: Jobs },
  { view: 'dead', title: 'Dead letters', View: DeadLetters },
  { view: 'schedules', title: 'Schedules', View: Schedules },
] as const;

function App() {
  const route = useRoute();
  const [, setDrawings] = useState(0);
  const main = useRef<HTMLElement>(null);
  const current = VIEWS.find(({ view }) => view === route.view) ?? VIEWS[0];
  const title = route.job ? `Job ${route.job}` : current.title;
  const fresh = freshness();
  const isStale = fresh !== undefined && (fresh.error !== undefined || fresh.awaited > STALE);

  useLayoutEffect(() => addEventListener(CHANGED, () => setDrawings((count) => count + 1)), []);
  useLayoutEffect(() => {
    // The link that had the focus is gone.
    if (document.title !== 'pg-runner') main.current?.focus({ preventScroll: true });
    document.title = `${title} · pg-runner`;
  }, [title]);

  return (
    <>
      <header class="top">
        <img src="?path=/icon.svg" alt="" />
        <strong class="roomy">pg-runner</strong>
        <nav aria-label="Views">
          {VIEWS.map(({ view, title: name }) => (
            <Link key={name} to={{ view }} current={name === title} class={view === 'schedules' ? 'roomy' : undefined}>
              {name}
            </Link>
          ))}
        </nav>
        <Search route={route} />
        <span class={`status ${isStale ? 'lost' : fresh && fresh.age <= STALE ? 'completed' : 'pending'}`}>
          {!fresh ? 'no data' : isStale || fresh.age > STALE ? `${span(fresh.age)} old` : 'live'}
          {fresh && server.isReadOnly && ', read-only'}
        </span>
        <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={switchTheme}>
          ◐
        </button>
      </header>
      <main ref={main} tabIndex={-1} class={isStale ? 'stale' : undefined}>
        {server.needsToken ? (
          <Unlock />
        ) : route.job ? (
          <Job key={route.job} route={route} />
        ) : (
          <current.View route={route} />
        )}
      </main>
      <aside class="notes" aria-label="Notes">
        <Note />
        {isStale && (
          <p class="note alert" role="alert">
            This page is out of date. {fresh.error ?? 'The dashboard or its database is slow to answer.'}
          </p>
        )}
      </aside>
    </>
  );
}

/** Goes to the job that has that id, if there is one, and otherwise searches for the text. */
function Search({ route: { search } }: { route: Params }) {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || (event.target as Element).matches('[type=search], [type=password]')) return;
      event.preventDefault();
      input.current?.select();
    });
  }, []);
  useLayoutEffect(() => {
    if (input.current) input.current.value = search ?? '';
  }, [search]);
  const find = async (event: Event) => {
    event.preventDefault();
    const text = input.current?.value.trim() ?? '';
    const job = /^#?([1-9]\d{0,17})$/.exec(text)?.[1];
    const [found] = job ? await request<unknown[]>('rows', { ids: job }).catch(() => []) : [];
    go(found ? { job, search: text } : { view: 'jobs', search: text });
  };
  return (
    <search class="end">
      <form onSubmit={find}>
        <input
          ref={input}
          type="search"
          maxLength={1000}
          autocapitalize="off"
          placeholder="Job id or any text  /"
          aria-label="Find a job by its id or any text"
        />
      </form>
    </search>
  );
}

function Unlock() {
  const unlock = (event: Event) => {
    event.preventDefault();
    const given = String(new FormData(event.currentTarget as HTMLFormElement).get('token')).trim();
    // What could not be sent in a header is no token, and is sent as one that is merely wrong.
    sessionStorage.setItem(TOKEN, /^[!-~]{1,1002}$/.test(given) ? given : 'wrong');
    server.needsToken = false;
    redraw();
  };
  return (
    <form class="card padded unlock" onSubmit={unlock}>
      <h1>This dashboard needs its token</h1>
      <p class="faint">
        Open the link that it printed when it started, or enter <code>RUNNER_DASHBOARD_TOKEN</code>.
      </p>
      {sessionStorage.getItem(TOKEN) && (
        <p class="problem" role="alert">
          That was not it.
        </p>
      )}
      <input type="password" name="token" aria-label="Token" required />
      <button type="submit">Open</button>
    </form>
  );
}

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  dataset.theme = isDark ? 'light' : 'dark';
  localStorage.setItem(THEME, dataset.theme);
}

document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? '';
takeTokenFromLink();
addEventListener('hashchange', takeTokenFromLink);
// Times and ages move on, also while no data comes.
setInterval(redraw, 1000);
render(<App />, document.body);
