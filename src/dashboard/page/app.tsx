import { render } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import { DeadLetters } from './dead.tsx';
import { NEEDS_TOKEN, TOKEN } from './fetching.ts';
import { Job } from './job.tsx';
import { Jobs } from './jobs.tsx';
import { Overview } from './overview.tsx';
import { go, Link, useRoute } from './route.tsx';

const THEME = 'pg-runner theme';
const VIEWS = [
  { view: undefined, title: 'Overview', View: Overview },
  { view: 'jobs', title: 'Jobs', View: Jobs },
  { view: 'dead', title: 'Dead letters', View: DeadLetters },
] as const;

function App() {
  const route = useRoute();
  const [isLocked, setLocked] = useState(false);
  const main = useRef<HTMLElement>(null);
  const current = VIEWS.find(({ view }) => view === route.view) ?? VIEWS[0];
  const title = route.job ? `Job ${route.job}` : current.title;

  useEffect(() => addEventListener(NEEDS_TOKEN, () => setLocked(true)), []);
  useEffect(() => {
    // The link that had the focus is gone.
    if (document.title !== 'pg-runner') main.current?.focus();
    document.title = `${title} · pg-runner`;
    scrollTo(0, 0);
  }, [title]);

  return (
    <>
      <header class="top">
        <img src="icon.svg" alt="" />
        <strong class="wide">pg-runner</strong>
        <nav aria-label="Views">
          {VIEWS.map(({ view, title: name }) => (
            <Link key={name} to={{ view }} current={name === title}>
              {name}
            </Link>
          ))}
        </nav>
        <FindJob />
        <button type="button" class="quiet" aria-label="Switch between light and dark" onClick={switchTheme}>
          ◐
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        {isLocked ? (
          <Unlock onDone={() => setLocked(false)} />
        ) : route.job ? (
          <Job id={route.job} />
        ) : (
          <current.View route={route} />
        )}
      </main>
    </>
  );
}

function FindJob() {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    addEventListener('keydown', (event) => {
      if (event.key !== '/' || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    });
  }, []);
  const find = (event: Event) => {
    event.preventDefault();
    const job = input.current?.value.trim().replace(/^#/, '');
    if (job) go({ job });
    input.current?.form?.reset();
  };
  return (
    <form class="end wide" onSubmit={find}>
      <input ref={input} inputMode="numeric" placeholder="Go to job  /" aria-label="Go to a job by its id" />
    </form>
  );
}

function Unlock({ onDone }: { onDone(): void }) {
  const unlock = (event: Event) => {
    event.preventDefault();
    sessionStorage.setItem(TOKEN, String(new FormData(event.currentTarget as HTMLFormElement).get('token')).trim());
    onDone();
  };
  return (
    <form class="card padded unlock" onSubmit={unlock}>
      <h1>This dashboard needs its token</h1>
      {sessionStorage.getItem(TOKEN) && (
        <p class="problem" role="alert">
          That was not it.
        </p>
      )}
      <input type="password" name="token" aria-label="Token" required pattern="\s*[!-~]+\s*" />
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
render(<App />, document.body);
