// OpenTelemetry, for a process in which the user has set it up. Its API package is never loaded: a bundle may have no
// way to reach it, and a copy of ours would ignore an SDK that is older than itself. Every 1.x copy of that package
// shares one global registry and one key for the active span, and those are used directly.
import type { Context, ContextManager, TextMapPropagator, TracerProvider } from '@opentelemetry/api';

/** A trace's headers, such as `traceparent`. */
export type Carrier = Record<string, string>;

/** An SDK registers each part separately, so any may be missing. */
interface Registry {
  trace?: TracerProvider;
  context?: ContextManager;
  propagation?: TextMapPropagator<Carrier>;
}

const REGISTRY = Symbol.for('opentelemetry.js.api.1');
const ACTIVE_SPAN = Symbol.for('OpenTelemetry Context Key SPAN');
/** The API's `SpanKind.PRODUCER` and `SpanKind.CONSUMER`. */
const SPAN_KINDS = { send: 3, process: 4 };
/** The API's `SpanStatusCode.ERROR`. */
const ERROR_STATUS = 2;

function registry(): Registry | undefined {
  return (globalThis as { [REGISTRY]?: Registry })[REGISTRY];
}

export function isTracing(): boolean {
  return registry()?.trace !== undefined;
}

function contextOf(values: Record<symbol, unknown>): Context {
  return {
    getValue: (key) => values[key],
    setValue: (key, value) => contextOf({ ...values, [key]: value }),
    deleteValue: (key) => contextOf({ ...values, [key]: undefined }),
  };
}

function contextFrom(carrier: Carrier = {}): Context {
  const root = contextOf({});
  return registry()?.propagation?.extract(root, carrier, { keys: Object.keys, get: (from, key) => from[key] }) ?? root;
}

export interface JobSpan {
  carrier: Carrier;
  end(attributes?: Record<string, string | number>, problem?: string): void;
}

/** A span for adding jobs, in the active trace, or for an attempt, in the trace that its job carries. */
export function startSpan(operation: 'send' | 'process', task: string, parent?: Carrier): JobSpan | undefined {
  const { trace, context, propagation } = registry() ?? {};
  if (!trace) return undefined;
  const within = (operation === 'send' && context?.active()) || contextFrom(parent);
  const attributes = {
    'messaging.system': 'pg-runner',
    'messaging.operation.name': operation,
    'messaging.operation.type': operation,
    'messaging.destination.name': task,
  };
  const kind = SPAN_KINDS[operation];
  const span = trace.getTracer('pg-runner').startSpan(`${operation} ${task}`, { kind, attributes }, within);
  const carrier: Carrier = {};
  propagation?.inject(within.setValue(ACTIVE_SPAN, span), carrier, {
    set(into, key, value) {
      into[key] = value;
    },
  });
  return {
    carrier,
    end(more = {}, problem) {
      if (problem !== undefined) span.setStatus({ code: ERROR_STATUS, message: problem });
      span.setAttributes(more).end();
    },
  };
}

/** Calls `run` in the carrier's trace, so that the spans a task starts are children of its attempt's span. */
export function inTrace<T>(carrier: Carrier | null | undefined, run: () => T): T {
  const manager = carrier && registry()?.context;
  return manager ? manager.with(contextFrom(carrier), run) : run();
}

/** Adds the trace headers to an envelope's options. */
export function withTrace<Envelope extends { options?: object }>(
  envelope: Envelope,
  trace: Carrier | undefined,
): Envelope {
  return trace ? { ...envelope, options: { ...envelope.options, trace } } : envelope;
}
