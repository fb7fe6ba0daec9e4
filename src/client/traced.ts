import { messageOf } from '../job/errors/classes.ts';
import type { NewJob } from '../job/options/new-job.ts';
import { isTracing, startSpan, withTrace } from '../job/options/tracing.ts';

/** If OpenTelemetry is set up, sends the jobs inside a span and stores its trace headers with them. */
export function sendTraced(jobs: NewJob[], send: (jobs: NewJob[]) => Promise<string[]>): Promise<string[]> {
  if (!isTracing() || jobs.length === 0) return send(jobs);
  const envelopes = new Map([...new Set(jobs.map(({ envelope }) => envelope))].map((text) => [text, JSON.parse(text)]));
  const tasks = new Set([...envelopes.values()].map(({ task }) => task));
  const span = startSpan('send', tasks.size === 1 ? [...tasks].join() : 'jobs');
  for (const [text, envelope] of envelopes) envelopes.set(text, JSON.stringify(withTrace(envelope, span?.carrier)));
  const sending = send(jobs.map(({ envelope, payload }) => ({ envelope: envelopes.get(envelope), payload })));
  sending.then(
    (ids) =>
      span?.end(
        ids.length === 1 ? { 'messaging.message.id': ids.join() } : { 'messaging.batch.message_count': ids.length },
      ),
    (error) => span?.end({}, messageOf(error)),
  );
  return sending;
}
