import { until } from './until.ts';

/** Starts `runner dashboard` on a free port, and gives its address. */
export async function dashboardOf(app, flags: string[] = [], env = {}): Promise<string> {
  const server = app.cli(['dashboard', '--port', '0', ...flags], { env });
  let said = '';
  server.stderr.on('data', (chunk) => (said += chunk));
  const [url] = await until('it says where it is', () => {
    if (server.exitCode !== null) throw new Error(said);
    return /http:\S+/.exec(said);
  });
  return url;
}
