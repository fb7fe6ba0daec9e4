import { readFileSync } from 'node:fs';
import { messageOf, UsageError } from '../../job/errors/classes.ts';

/** pg 8 verifies under these, but prints a long warning that its next major release will not. */
const VERIFIED_MODES = ['prefer', 'require', 'verify-ca'];
const FILE_PARAMETERS = ['sslrootcert', 'sslcert', 'sslkey'];

const UNVERIFIED = 'To encrypt without checking who answers, use sslmode=no-verify';

/**
 * The URL with its TLS parameters as pg needs them. pg takes URLs that `URL` does not, so only the query is parsed,
 * and it is only added to: where a parameter is repeated, pg takes the last.
 */
export function withExplicitTls(url: string): string {
  return url.replace(/\?[^#]*/, (query) => {
    const given = Object.fromEntries(new URLSearchParams(query));
    // libpq's word for the usual authorities, with which it always verifies. pg would take it for a file's name.
    const trustsSystem = given.sslrootcert === 'system';
    if (trustsSystem) delete given.sslrootcert;
    for (const name of FILE_PARAMETERS) requireReadable(name, given[name]);
    if (trustsSystem) return `${query}&sslrootcert=&sslmode=verify-full`;
    const verifies = VERIFIED_MODES.includes(given.sslmode ?? '') && given.uselibpqcompat !== 'true';
    return verifies ? `${query}&sslmode=verify-full` : query;
  });
}

function requireReadable(parameter: string, path: string | undefined): void {
  try {
    if (path) readFileSync(path);
  } catch (error) {
    throw new UsageError(
      `The database URL has ${parameter}=${path}, which cannot be read (${messageOf(error)}). ` +
        `Correct the path. A relative one starts at ${process.cwd()}`,
    );
  }
}

/** Whether Node has refused the server's certificate. */
export function isCertificateError(error: unknown): boolean {
  return /CERT|VERIFY_LEAF/.test((error as { code?: string }).code ?? '');
}

/** The ways out of a failure to connect, if TLS is its cause. */
export function tlsAdvice(error: unknown): string | undefined {
  const { code } = error as { code?: string };
  if (code === 'ERR_TLS_CERT_ALTNAME_INVALID') return `Connect by a name that the certificate has. ${UNVERIFIED}`;
  if (code === 'CERT_HAS_EXPIRED' || code === 'CERT_NOT_YET_VALID')
    return `Renew the server's certificate, or correct this machine's clock. ${UNVERIFIED}`;
  if (isCertificateError(error)) {
    return (
      "The server's certificate is from no authority that is trusted here. Give your provider's CA certificate, as " +
      `sslrootcert=/path/to/ca.crt in the URL or in NODE_EXTRA_CA_CERTS. ${UNVERIFIED}`
    );
  }
  const message = messageOf(error);
  if (message === 'The server does not support SSL connections')
    return 'Turn TLS on there, or use sslmode=disable to connect without encryption';
  if (code === '28000' && /no encryption|SSL off/.test(message))
    return 'If the server takes only TLS connections, add sslmode=verify-full to the URL';
  return undefined;
}
