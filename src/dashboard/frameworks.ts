// Turns each framework's way of calling a handler into a `Request`, and sends the `Response` as it expects.
import type { IncomingMessage, ServerResponse } from 'node:http';
import { getRequestListener } from '@hono/node-server';

type Answer = (request: Request) => Promise<Response>;

export async function respond(incoming: unknown, outgoing: unknown, answer: Answer): Promise<Response | undefined> {
  // Fastify wraps Node's request and response as `raw`, and Hono its `Request` as `req.raw`.
  const [request, reply] = [Object(incoming), Object(outgoing)];
  const response: ServerResponse = reply.raw ?? reply;
  if (typeof response.writeHead !== 'function') return answer(request.req?.raw ?? request);

  const message: IncomingMessage = request.raw ?? request;
  // A body parser has read the stream already. The listener takes `rawBody` in its place.
  if (message.readableEnded && request.body !== undefined) {
    const { body } = request;
    const rawBody = Buffer.from(typeof body === 'string' || Buffer.isBuffer(body) ? body : JSON.stringify(body));
    Object.assign(message, { rawBody });
  }
  reply.hijack?.();
  // The application's own Request and Response must stay as they are.
  await getRequestListener(answer, { overrideGlobalObjects: false })(message, response);
  return undefined;
}
