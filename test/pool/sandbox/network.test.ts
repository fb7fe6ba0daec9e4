// Every server here is the test's own, on loopback. The worker gets a resolver that knows only the test's names, and
// that gives only loopback addresses.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { test } from 'node:test';
import { execa } from 'execa';
import { listPids, readProc, statOf } from '../../../dist/pool/process/proc.js';
import { installInto } from '../../support/install.ts';
import { needsProgram } from '../../support/needs.ts';
import { SERVICE_USER } from '../../support/postgres.ts';
import { until } from '../../support/until.ts';
import { tenantProject } from './tenant.ts';

const needs = needsProgram('bwrap', 'openssl', 'curl');

/** Only 127.0.0.1 is ever granted, so 127.0.0.2 stands for a private address. */
const RESOLVER = (notes) => `const dns = require('node:dns');
  let lookups = 0;
  dns.promises.lookup = async (name) => {
    require('node:fs').appendFileSync(${JSON.stringify(notes)}, JSON.stringify(name) + '\\n');
    const found = {
      '127.0.0.1': ['127.0.0.1'], 'api.test': ['127.0.0.1'], 'a.wild.test': ['127.0.0.1'], 'other.test': ['127.0.0.1'],
      'inner.wild.test': ['127.0.0.2'], 'both.wild.test': ['127.0.0.2', '127.0.0.1'],
    }[name] ?? (name === 'flip.wild.test' && [lookups++ === 0 ? '127.0.0.1' : '127.0.0.2']);
    if (!found) throw Object.assign(new Error('unknown'), { code: 'ENOTFOUND' });
    return found.map((address) => ({ address, family: 4 }));
  };
  const { lookup } = dns;
  dns.lookup = (name, ...rest) => require('node:net').isIP(name) ? lookup(name, ...rest) : rest.at(-1)(new Error('a second lookup'));`;

async function serve(t, { host = '127.0.0.1', port = 0, tls } = {}) {
  const [requests, sockets] = [[], new Set()];
  const handle = (request, response) => {
    const { pathname, searchParams } = new URL(request.url, 'http://any');
    requests.push(pathname);
    if (pathname === '/redirect') response.writeHead(302, { location: searchParams.get('to') }).end();
    else if (pathname === '/echo') request.pipe(response);
    else if (pathname === '/endless') {
      const more = () => response.write(Buffer.alloc(1 << 20), (error) => error || more());
      more();
    } else if (pathname !== '/silent') response.end(`hello ${request.headers.host.replace(/:\d+$/, '')}`);
  };
  const server = (tls ? https.createServer(tls, handle) : http.createServer(handle)).listen(port, host);
  server.keepAliveTimeout = 120_000;
  server.on('connection', (socket) => sockets.add(socket.on('close', () => sockets.delete(socket))));
  t.after(() => server.close().closeAllConnections());
  await once(server, 'listening');
  return { port: server.address().port, requests, sockets };
}

async function networkProject(t, user?) {
  const app = tenantProject(t, ['a', 'public', 'each', 'kept']);
  app.write('tls/.keep', '');
  await execa({ cwd: app.path('tls') })`openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes
    -keyout ../key.pem -out cert.pem -subj /CN=api.test -addext subjectAltName=DNS:api.test`;
  const cert = app.path('tls/cert.pem');
  const plain = await serve(t);
  const secure = await serve(t, { tls: { key: readFileSync(app.path('key.pem')), cert: readFileSync(cert) } });
  const [other, inner] = [await serve(t), await serve(t, { host: '127.0.0.2', port: plain.port })];
  const hosts = [plain, secure].flatMap(({ port }) =>
    ['api.test', '*.wild.test', '127.0.0.1'].map((host) => `${host}:${port}`),
  );
  app.write('resolver.cjs', RESOLVER(app.path('lookups.notes')));
  app.write(
    'runner.config.js',
    `const hosts = ${JSON.stringify(hosts)};
    export default { sandbox: {
      'untrusted/*': { network: hosts, read: ['tls'], env: { NODE_EXTRA_CA_CERTS: '${cert}', CURL_CA_BUNDLE: '${cert}' } },
      'untrusted/public': { network: ['public:${plain.port}'] },
      'untrusted/each': { network: ({ key }) => (key === 'paid' ? hosts : key === 'bad' ? ['http://x'] : false) },
      'untrusted/kept': { reuse: 'key' },
    } };`,
  );
  const worker = await app.workerProcess(['--concurrency', '2', '--kill-grace', '100ms'], {
    ...user,
    ...(user && { cli: installInto(app.folder, user) }),
    env: { NODE_OPTIONS: `--require ${app.path('resolver.cjs')}` },
  });
  const fetching = (url, options = {}) =>
    app.evaluate('return fetch(given).then((r) => r.text(), (error) => error.cause.code)', { given: url, ...options });
  const fetched = async (url, options?) => (await fetching(url, options)).result;
  return { app, worker, plain, secure, other, inner, fetching, fetched };
}

test('an allowed network', needs, async (t) => {
  const { app, worker, plain, secure, other, inner, fetching, fetched } = await networkProject(t);
  const [HTTP, HTTPS] = [`http://api.test:${plain.port}`, `https://api.test:${secure.port}`];
  const refused = async (url, pattern, options?) => {
    const { id, result } = await fetching(url, options);
    assert.equal(result, 'EACCES');
    assert.match(await app.output(id), pattern);
  };

  await t.test('fetch, node:http, node:https, curl and another Node reach an allowed host', async () => {
    const code = `const get = (url, agent) => new Promise((resolve, reject) => (url.startsWith('https') ? https : http)
        .get(url, { agent }, async (response) => resolve((await response.toArray()).join(''))).on('error', reject));
      const all = [];
      for (const url of given) all.push(await (await fetch(url)).text(), await get(url), await get(url, false), sh('curl -sS ' + url),
        sh('node -e "fetch(process.argv[1]).then((r) => r.text()).then(console.log)" ' + url));
      return all;`;
    assert.deepEqual(await app.outcome(code, { given: [HTTP, HTTPS] }), Array(10).fill('hello api.test'));
    assert.equal(await fetched(`http://a.wild.test:${plain.port}`), 'hello a.wild.test');
    assert.equal(await fetched(`http://127.0.0.1:${plain.port}`), 'hello 127.0.0.1');
  });

  await t.test('a new TLS connection works however soon the server answers', async () => {
    const code = `const agent = new https.Agent(), { createConnection } = agent;
      // The wait lets an answer arrive between making the socket and using it.
      agent.createConnection = (options, done) => createConnection.call(agent, options, (...args) => { sh('sleep 0.2'); done(...args); });
      return (await once(https.get(given, { agent }), 'response'))[0].statusCode`;
    assert.equal(await app.outcome(code, { given: HTTPS }), 200);
  });

  await t.test('a certificate is still checked against the name', async () => {
    assert.equal(await fetched(`https://a.wild.test:${secure.port}`), 'ERR_TLS_CERT_ALTNAME_INVALID');
    const code = "return (await once(https.get(given), 'error'))[0].code";
    assert.equal(
      await app.outcome(code, { given: `https://a.wild.test:${secure.port}` }),
      'ERR_TLS_CERT_ALTNAME_INVALID',
    );
  });

  await t.test('a large body arrives whole', async () => {
    const code = "return (await (await fetch(given, { method: 'POST', body: 'x'.repeat(2e7) })).text()).length";
    assert.equal(await app.outcome(code, { given: `${HTTPS}/echo` }), 2e7);
  });

  await t.test('another host or port is refused, by name in the output, and its name is not looked up', async () => {
    await refused(`http://other.test:${plain.port}`, /other\.test:\d+ was refused.*does not list it/);
    await refused(`http://api.test:${other.port}`, new RegExp(`api.test:${other.port} was refused`));
    await refused(`http://127.0.0.1:${other.port}`, /127\.0\.0\.1:\d+ was refused/);
    const { id, result } = await app.evaluate(
      `return sh('curl -so /dev/null -w %{http_code} http://other.test:${plain.port}')`,
    );
    assert.deepEqual([result, /other\.test/.test(await app.output(id))], ['403', true]);
    assert.deepEqual([other.requests, app.notes('lookups').includes('other.test')], [[], false]);
  });

  await t.test('a redirect is checked as any request is', async () => {
    assert.equal(await fetched(`${HTTP}/redirect?to=${HTTPS}`), 'hello api.test');
    await refused(`${HTTP}/redirect?to=http://127.0.0.1:${other.port}`, /was refused/);
    await refused(`${HTTP}/redirect?to=http://inner.wild.test:${plain.port}`, /inner\.wild\.test.*is private/);
    assert.deepEqual([other.requests, inner.requests], [[], []]);
  });

  await t.test('an allowed name leads only to an address that is public or listed', async () => {
    await refused(`http://inner.wild.test:${plain.port}`, /inner\.wild\.test:\d+ was refused.*is private/);
    assert.equal(await fetched(`http://both.wild.test:${plain.port}`), 'hello both.wild.test');
    assert.equal(await fetched(`http://flip.wild.test:${plain.port}`), 'hello flip.wild.test');
    await refused(`http://flip.wild.test:${plain.port}`, /is private/);
    assert.equal(await fetched(`http://none.wild.test:${plain.port}`), 'ENOTFOUND');
    await refused(`http://api.test:${plain.port}`, /is private/, { task: 'public' });
    const code = `const all = [];
      for (const host of given) {
        const socket = net.connect(3128, '127.0.0.1');
        socket.write('CONNECT ' + host + ':${plain.port} HTTP/1.1\\r\\nHost: x\\r\\n\\r\\n');
        all.push(String(await once(socket, 'data')).slice(9, 12));
      }
      return all;`;
    const given = ['127.0.0.2', '0x7f.2', '2130706434', '[::ffff:127.0.0.2]', 'x@127.0.0.2', '127.0.0.2.'];
    assert.deepEqual(await app.outcome(code, { task: 'public', given }), Array(6).fill('403'));
    assert.deepEqual(inner.requests, []);
  });

  await t.test('a raw socket reaches nothing outside, and a server of its own still works', async () => {
    const raw = `return (await once(net.connect(${plain.port}, '127.0.0.1'), 'error'))[0].code`;
    assert.equal(await app.outcome(raw), 'ECONNREFUSED');
    const own = `await once(http.createServer((_, r) => r.end('own')).listen(8080), 'listening');
      return [await (await fetch('http://localhost:8080')).text(), typeof process.send]`;
    assert.deepEqual(await app.outcome(own, { task: 'public' }), ['own', 'undefined']);
  });

  await t.test('a function gives each job its own network', async () => {
    assert.equal(await fetched(HTTP, { task: 'each', key: 'paid' }), 'hello api.test');
    assert.equal(await fetched(`http://127.0.0.1:${plain.port}`, { task: 'each', key: 'free' }), 'ECONNREFUSED');
    assert.match(await app.outcome('', { task: 'each', key: 'bad' }), /did not run.*network gives\[0\] must be a host/);
  });

  await t.test('a sandbox has at most 64 connections, and they close with it', async () => {
    await until('no connection is left', () => plain.sockets.size === 0);
    const code = `let failed = 0;
      for (let i = 0; i < 100; i++) http.get(given, { agent: false }).on('error', () => failed++);
      while (failed < 36) await sleep(5);
      await sleep(200);
      return failed;`;
    const { id, result } = await app.evaluate(code, { given: `${HTTP}/silent` });
    assert.equal(result, 36);
    assert.match(await app.output(id), /may have 64 at once/);
    await until('they have closed', () => plain.sockets.size === 0);
  });

  await t.test('an endless or a silent transfer ends at its timeout', async () => {
    const code = 'for await (const chunk of (await fetch(given)).body);';
    const jobs = await Promise.all(
      ['endless', 'silent'].map((path) => app.evaluate(code, { given: `${HTTP}/${path}`, timeout: '1s' })),
    );
    assert.deepEqual(
      jobs.map(({ error }) => error.cause),
      ['timeout', 'timeout'],
    );
    await until('they have closed', () => plain.sockets.size === 0);
  });

  await t.test(
    "a reused sandbox keeps its connection for its own key, and each job's refusals are its own",
    async () => {
      for (const key of ['one', 'one', 'one'])
        assert.equal(await fetched(`${HTTP}/`, { task: 'kept', key }), 'hello api.test');
      const code = "return (await once(http.get(given), 'response'))[0].resume().socket.localPort";
      const portOf = (key) =>
        app.outcome(`const port = await (async () => { ${code} })(); await sleep(20); return port`, {
          task: 'kept',
          key,
          given: HTTP,
        });
      const [first, before] = [await portOf('one'), plain.sockets.size];
      assert.deepEqual([await portOf('one'), plain.sockets.size], [first, before]);
      await portOf('two');
      assert.equal(plain.sockets.size, before + 1);
      for (let i = 0; i < 2; i++) await refused('http://other.test', /other\.test:80/, { task: 'kept', key: 'one' });
      assert.equal(await app.output((await fetching(HTTP, { task: 'kept', key: 'one' })).id), '');
    },
  );

  const proxies = () =>
    listPids().filter(
      (pid) => statOf(pid)?.parent === worker.pid && readProc(pid, 'cmdline').startsWith('pg-runner proxy'),
    );

  await t.test('if the proxy dies, the running job fails with the reason, and the next has a new proxy', async () => {
    const before = plain.requests.length;
    const running = app.evaluate('await fetch(given).catch(() => sleep(1e6))', { given: `${HTTP}/silent` });
    await until('it has connected', () => plain.requests.length > before);
    process.kill(proxies()[0], 'SIGKILL');
    assert.match((await running).error.message, /proxy for its network has stopped/);
    assert.equal(await fetched(HTTP, { task: 'kept', key: 'one' }), 'hello api.test');
  });

  await t.test('the proxy does not outlive its worker', async () => {
    const [proxy] = proxies();
    process.kill(worker.pid, 'SIGKILL');
    await until('it is gone', () => statOf(proxy)?.dead !== false);
  });
});

if (SERVICE_USER)
  test('an allowed network needs no special rights', needs, async (t) => {
    const { secure, other, fetched } = await networkProject(t, SERVICE_USER);
    assert.equal(await fetched(`https://api.test:${secure.port}`), 'hello api.test');
    assert.equal(await fetched(`http://api.test:${other.port}`), 'EACCES');
  });
