import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { DATABASE_URL, type Ending } from './project.ts';

export interface Link {
  /** The latest of what the client has sent. */
  sent: string;
  listens: boolean;
  /** Traffic is swallowed, with both ends left open. */
  silent: boolean;
  cut(): void;
}

/** A loopback proxy to the test server that can cut or silence its connections. */
export async function proxy(t: Ending, databaseUrl = DATABASE_URL) {
  const links = new Set<Link>();
  const control = {
    url: '',
    /** The URL of the server that new connections go to. */
    target: databaseUrl,
    links,
    refusing: false,
    /** Sees each reply before it is passed on. */
    onReply: (_link: Link, _reply: string) => {},
    cutAll() {
      for (const link of links) link.cut();
    },
  };
  const server = createServer((client) => {
    if (control.refusing) return void client.destroy();
    const target = new URL(control.target);
    const upstream = connect(Number(target.port), target.hostname);
    const link: Link = {
      sent: '',
      listens: false,
      silent: false,
      cut() {
        links.delete(link);
        client.destroy();
        upstream.destroy();
      },
    };
    links.add(link);
    const pass = (to: Socket, chunk: Buffer) => link.silent || to.destroyed || to.write(chunk);
    client.on('data', (chunk) => {
      link.sent = chunk.toString('latin1');
      link.listens ||= link.sent.includes('listen "');
      pass(upstream, chunk);
    });
    upstream.on('data', (chunk) => {
      control.onReply(link, chunk.toString('latin1'));
      pass(client, chunk);
    });
    for (const socket of [client, upstream]) socket.setNoDelay().on('error', link.cut).on('close', link.cut);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  control.url = databaseUrl.replace(`:${new URL(databaseUrl).port}/`, `:${(server.address() as AddressInfo).port}/`);
  t.after(() => {
    server.close();
    control.cutAll();
  });
  return control;
}
