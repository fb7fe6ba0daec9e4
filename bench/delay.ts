import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

/** A loopback proxy that holds each reply for a timer's millisecond. Gives its port. It ends with the process. */
export async function delayed(port: number): Promise<number> {
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ port, host: '127.0.0.1', noDelay: true });
    client.on('error', () => upstream.destroy()).pipe(upstream);
    upstream.on('error', () => {}).on('data', (chunk) => setTimeout(() => client.write(chunk), 1));
    upstream.on('close', () => setTimeout(() => client.destroy(), 1));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return (server.address() as AddressInfo).port;
}
