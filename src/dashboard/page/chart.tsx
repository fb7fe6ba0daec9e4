import { useState } from 'preact/hooks';
import { clock } from './format.ts';

interface ChartProps {
  title: string;
  tone: string;
  /** One for each period, the last of which is under way. Null where there is nothing to measure. */
  values: (number | null)[];
  from: number;
  period: number;
  /** These two are for the whole range, and are shown unless a bar is pointed at. */
  summary: string;
  note: string;
  format(value: number): string;
}

const HEIGHT = 100;

export function Chart({ title, tone, values, from, period, summary, note, format }: ChartProps) {
  const [pointed, point] = useState<number>();
  const chosen = values[pointed ?? -1];
  const timeOf = (i: number) =>
    period < 60_000 ? new Date(from + i * period).toLocaleTimeString() : clock(from + i * period);
  const follow = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    point(Math.floor(((clientX - left) / width) * values.length));
  };
  return (
    <figure class={`card chart ${tone}`}>
      <figcaption>
        <h2>{title}</h2>
        <strong>{chosen === undefined ? summary : chosen === null ? '–' : format(chosen)}</strong>
        <span class="faint">{chosen === undefined ? note : `from ${timeOf(pointed ?? 0)}`}</span>
      </figcaption>
      <div onPointerMove={follow} onPointerLeave={() => point(undefined)}>
        <Bars values={values} label={`${title}: ${summary} ${note}`} pointed={pointed} />
      </div>
      <div class="axis faint">
        <span>{timeOf(0)}</span>
        <span>{timeOf(values.length / 2)}</span>
        <span>now</span>
      </div>
    </figure>
  );
}

export function Bars({ values, label, pointed }: { values: (number | null)[]; label: string; pointed?: number }) {
  const most = highest(values);
  return (
    <svg
      class="bars"
      viewBox={`0 0 ${values.length} ${HEIGHT}`}
      preserveAspectRatio="none"
      role="img"
      aria-label={label}
    >
      {values.map((value, i) => {
        const height = value ? Math.max((value / most) * HEIGHT, 3) : 0;
        return (
          <rect
            key={i}
            x={i + 0.12}
            width={0.76}
            y={HEIGHT - height}
            height={height}
            class={i === pointed ? 'pointed' : ''}
          />
        );
      })}
    </svg>
  );
}

export function highest(values: (number | null)[]): number {
  return Math.max(...values.map((value) => value ?? 0));
}
