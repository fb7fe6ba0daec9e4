import { until } from './until.ts';

/** Starts `runner dashboard` on a free port. `link` is what it has printed. */
export async function dashboardOf(app, flags: string[] = [], env: Record<string, string> = {}) {
  const server = app.cli(['dashboard', '--port', '0', ...flags], { env });
  let said = '';
  server.stderr.on('data', (chunk) => (said += chunk));
  const [link] = await until('it says where it is', () => {
    if (server.exitCode !== null) throw new Error(said);
    return /http:\S+/.exec(said);
  });
  return { ...clientOf(link, env.RUNNER_DASHBOARD_TOKEN), pid: server.pid as number };
}

/** `api` gives the JSON of a route. With a body, it posts. */
export function clientOf(link: string, token = link.split('#token=')[1]) {
  const url = new URL(link).origin;
  const signedIn = { authorization: `Bearer ${token}` };
  const api = async (route: string, body?: object) => {
    const headers = { ...signedIn, 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/${route}`, {
      headers,
      ...(body && { method: 'POST', body: JSON.stringify(body) }),
    });
    const json = await response.json();
    if (!response.ok) throw new Error(`${response.status}: ${json.error}`);
    return json;
  };
  return { link, url, signedIn, api };
}
