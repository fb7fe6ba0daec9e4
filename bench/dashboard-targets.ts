// `npm run bench -- '^Dashboard'` runs these rows alone.
import type { Measurement } from './cases/index.ts';
import { COMPARISONS } from './comparisons.ts';
import type { Target } from './targets.ts';

const VIEWS = ['overview', 'tasks', 'job list', 'list of dead jobs', 'dead letters', 'job page'];
const plain = COMPARISONS.noOp.cells['pg-runner'] as Measurement;

function measure(name: Measurement['case'], jobs: number, figure: string, title?: string) {
  return { case: name, contender: 'pg-runner' as const, jobs, figure, title };
}

export const DASHBOARD_TARGETS: Target[] = [
  ...VIEWS.map((view) => ({
    title: `Dashboard view: ${view}, among 5 million jobs`,
    ours: measure('dashboard views', 5_000_000, view),
    against: measure('dashboard views', 10_000, view, 'among 10,000'),
    atMost: 3,
  })),
  {
    title: 'Dashboard search through a million 1 KB payloads',
    ours: measure('dashboard search', 1_000_000, 'ours'),
    against: measure('dashboard search', 1_000_000, 'bare', '`count(*)` with `ilike`'),
    atMost: 3,
  },
  {
    title: 'Dashboard open, beside a worker with default options',
    ours: { ...plain, case: 'drain while watched' },
    against: { ...plain, title: 'with none' },
    atLeast: 0.95,
  },
];
