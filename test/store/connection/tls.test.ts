import assert from 'node:assert/strict';
import { chmodSync, chownSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { execa } from 'execa';
import { needsProgram, needsServer } from '../../support/needs.ts';
import { SERVICE_USER, serviceFolder, startPostgres } from '../../support/postgres.ts';
import { DATABASE_URL, project } from '../../support/project.ts';

/** A server that takes only TLS, with a certificate for localhost that it has signed itself. */
async function selfSigned(t) {
  const folder = serviceFolder();
  const [certificate, key, hba] = ['server.crt', 'server.key', 'hba'].map((name) => join(folder, name));
  const subject = ['-subj', '/CN=localhost', '-addext', 'subjectAltName=DNS:localhost'];
  await execa`openssl req -x509 -newkey rsa:2048 -nodes ${subject} -keyout ${key} -out ${certificate}`;
  chmodSync(key, 0o600);
  if (SERVICE_USER) chownSync(key, SERVICE_USER.uid, SERVICE_USER.gid);
  writeFileSync(hba, 'hostssl all all 127.0.0.1/32 trust\n');
  const server = await startPostgres([
    'ssl=on',
    `ssl_cert_file=${certificate}`,
    `ssl_key_file=${key}`,
    `hba_file=${hba}`,
  ]);
  t.after(() => server.remove().then(() => rmSync(folder, { recursive: true })));
  return { certificate, url: server.url.replace('127.0.0.1', 'localhost') };
}

async function assertOneMessage(app, args, env, why) {
  const { failed, stdout, stderr } = await app.cli(args, { env });
  assert.deepEqual([failed, stdout, stderr.split('\n').length], [true, '', 1], stderr);
  assert.match(stderr, why);
  assert.doesNotMatch(stderr, /password/);
}

test('a TLS failure is one message with its cause and the ways out, and each of those works', {
  skip: needsServer.skip || needsProgram('openssl').skip,
}, async (t) => {
  const { certificate, url } = await selfSigned(t);
  const app = project(t, { a: '() => 1' });
  const untrusted = /self.signed certificate.*sslrootcert=.*NODE_EXTRA_CA_CERTS.*sslmode=no-verify/;
  await assertOneMessage(app, ['start'], { DATABASE_URL: `${url}?sslmode=require` }, untrusted);
  for (const [query, why] of [
    ['?sslmode=prefer', untrusted],
    ['?sslmode=verify-ca', untrusted],
    ['?sslrootcert=system', untrusted],
    ['?sslrootcert=system&sslmode=require&uselibpqcompat=true', untrusted],
    ['?sslmode=require&sslrootcert=ca.ctr', /sslrootcert=ca\.ctr, which cannot be read \(ENOENT.*Correct the path/],
    ['?sslkey=runners', /sslkey=runners, which cannot be read/],
    [`?sslrootcert=${certificate}&host=127.0.0.1`, /does not match certificate.*Connect by a name that/],
    ['', /no encryption.*add sslmode=verify-full/],
  ]) {
    await assertOneMessage(app, ['stats'], { DATABASE_URL: url + query }, why);
  }

  const { port } = new URL(url);
  for (const env of [
    { DATABASE_URL: `${url}?sslmode=verify-full&sslrootcert=${certificate}` },
    { DATABASE_URL: `${url}?sslmode=require&sslrootcert=${certificate}&options=-c%20work_mem%3D8MB` },
    { DATABASE_URL: `${url}?sslrootcert=system`, NODE_EXTRA_CA_CERTS: certificate },
    { DATABASE_URL: `${url.replace('@', ':100% sure@')}?sslmode=require&sslrootcert=${certificate}` },
    { DATABASE_URL: `${url}?sslmode=no-verify` },
    { DATABASE_URL: `${url}?sslmode=require&uselibpqcompat=true` },
    {
      DATABASE_URL: undefined,
      PGPORT: port,
      PGUSER: 'postgres',
      PGSSLMODE: 'require',
      NODE_EXTRA_CA_CERTS: certificate,
    },
  ]) {
    const { exitCode, stderr } = await app.cli(['stats'], { env });
    assert.deepEqual([exitCode, stderr], [0, ''], JSON.stringify(env));
  }
});

test('a server without TLS is not used in the clear when TLS was asked for', needsServer, async (t) => {
  const env = { DATABASE_URL: `${DATABASE_URL}?sslmode=require` };
  await assertOneMessage(project(t), ['stats'], env, /does not support SSL.*sslmode=disable/);
});
