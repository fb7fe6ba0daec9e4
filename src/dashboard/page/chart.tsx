import { useState } from 'preact/hooks';

interface ChartProps {
  title: string;
  tone: string;
  points: { at: string; value: number }[];
  /** For the whole range, shown unless a bar is pointed at. */
  summary: string;
  format(value: number): string;
}

const HEIGHT = 100;

export function Chart({ title, tone, points, summary, format }: ChartProps) {
  const [pointed, point] = useState<number>();
  const most = Math.max(...points.map(({ value }) => value));
  const chosen = points[pointed ?? -1];
  const clock = (at = '') => new Date(at).toLocaleTimeString();
  const follow = ({ clientX, currentTarget }: PointerEvent) => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    point(Math.floor(((clientX - left) / width) * points.length));
  };
  return (
    <figure class={`card chart ${tone}`}>
      <figcaption>
        <h2>{title}</h2>
        <strong>{chosen ? format(chosen.value) : summary}</strong>
        <span class="faint">{chosen ? `at ${clock(chosen.at)}` : `on average, and at most ${format(most)}`}</span>
      </figcaption>
      <svg
        viewBox={`0 0 ${points.length} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${title}: ${summary} on average, and at most ${format(most)}`}
        onPointerMove={follow}
        onPointerLeave={() => point(undefined)}
      >
        {points.map(({ at, value }, i) => {
          const height = value > 0 ? Math.max((value / most) * HEIGHT, 2) : 0;
          return (
            <rect
              key={at}
              x={i + 0.12}
              width={0.76}
              y={HEIGHT - height}
              height={height}
              class={i === pointed ? 'pointed' : ''}
            />
          );
        })}
      </svg>
      <div class="axis faint">
        <span>{clock(points[0]?.at)}</span>
        <span>now</span>
      </div>
    </figure>
  );
}
