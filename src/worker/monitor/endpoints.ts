import { Hono } from 'hono';
import { type Listening, listen } from './listen.ts';

export interface Monitored {
  metrics(): Promise<string>;
  /** Why it cannot take jobs now, if it cannot. */
  notReady(): string | undefined;
}

/** A restart mends nothing that the database lacks, so only readiness depends on that. */
export function serveEndpoints(worker: Monitored, host: string, port: number): Promise<Listening> {
  const app = new Hono()
    .get('/metrics', async (c) =>
      c.text(await worker.metrics(), 200, { 'content-type': 'text/plain; version=0.0.4; charset=utf-8' }),
    )
    .get('/healthz', (c) => c.text('ok\n'))
    .get('/readyz', (c) => c.text(`${worker.notReady() ?? 'ok'}\n`, worker.notReady() ? 503 : 200));
  return listen('metrics', app, host, port);
}
