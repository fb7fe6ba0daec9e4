// OpenTelemetry, for a process in which the user has set it up. In any other it is never loaded.
import { createRequire } from 'node:module';
import type { Context, Span } from '@opentelemetry/api';

type Api = typeof import('@opentelemetry/api');

/** A trace's headers, such as `traceparent`. */
export type Carrier = Record<string, string>;

const REGISTERED = Symbol.for('opentelemetry.js.api.1');
let api: Api | undefined;

export function isTracing(): boolean {
  return REGISTERED in globalThis;
}

function openTelemetry(): Api | undefined {
  if (isTracing()) api ??= createRequire(import.meta.url)('@opentelemetry/api');
  return api;
}

export interface JobSpan {
  carrier: Carrier;
  end(attributes?: Record<string, string | number>, problem?: string): void;
}

/** A span for adding jobs, in the active trace, or for an attempt, in the trace that its job carries. */
export function startSpan(operation: 'send' | 'process', task: string, parent?: Carrier): JobSpan | undefined {
  const otel = openTelemetry();
  if (!otel) return undefined;
  const { trace, propagation, context, ROOT_CONTEXT, SpanKind, SpanStatusCode } = otel;
  const within: Context = operation === 'send' ? context.active() : propagation.extract(ROOT_CONTEXT, parent ?? {});
  const attributes = {
    'messaging.system': 'pg-runner',
    'messaging.operation.type': operation,
    'messaging.destination.name': task,
  };
  const kind = operation === 'send' ? SpanKind.PRODUCER : SpanKind.CONSUMER;
  const span: Span = trace.getTracer('pg-runner').startSpan(`${operation} ${task}`, { kind, attributes }, within);
  const carrier = {};
  propagation.inject(trace.setSpan(within, span), carrier);
  return {
    carrier,
    end(more = {}, problem) {
      if (problem !== undefined) span.setStatus({ code: SpanStatusCode.ERROR, message: problem });
      span.setAttributes(more).end();
    },
  };
}

/** So that the spans which a task makes belong to its attempt's. */
export function inTrace<T>(carrier: Carrier | null | undefined, run: () => T): T {
  const otel = carrier && openTelemetry();
  return otel ? otel.context.with(otel.propagation.extract(otel.ROOT_CONTEXT, carrier), run) : run();
}

/** Puts a trace among the options of an envelope. */
export function withTrace<Envelope extends { options?: object }>(
  envelope: Envelope,
  trace: Carrier | undefined,
): Envelope {
  return trace ? { ...envelope, options: { ...envelope.options, trace } } : envelope;
}
