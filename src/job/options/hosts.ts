import { isIP, isIPv6 } from 'node:net';
import { orElse } from '../../util/or-else.ts';
import { type Check, listOf, refuse, text } from './check.ts';

/** The word in a grant for every host with a public address. */
export const PUBLIC = 'public';

/** One entry of an allowed network. */
export interface HostRule {
  /** A name in lower case, `*.` and a name, an address without brackets, or `PUBLIC`. */
  host: string;
  ports: number[];
}

/** No network, the machine's whole network, or only these hosts. */
export type Network = boolean | HostRule[];

const DEFAULT_PORTS = [80, 443];
const MAX_RULES = 1000;
const ENTRY = /^(\*\.)?(\[[\da-f:.]+\]|[^\s:/?#@*[\]\\%]+)(?::(\d{1,5}))?$/i;

/** Spells a host as the rules do. Undefined if it is neither a name nor an address. */
export function normalizeHost(given: string): string | undefined {
  const hostname = orElse(() => new URL(`http://${given}`).hostname, '');
  const host = hostname.replace(/^\[(.*)\]$/, '$1').replace(/\.$/, '');
  return isIP(host) || (host.length <= 253 && /^[\w-]+(\.[\w-]+)*$/.test(host)) ? host : undefined;
}

const hostRule: Check<HostRule> = (value, name) => {
  const entry = text(value, name);
  const [, wildcard = '', given = '', port] = ENTRY.exec(isIPv6(entry) ? `[${entry}]` : entry) ?? [];
  const host = normalizeHost(given);
  if (!host || (wildcard && isIP(host)) || Number(port) === 0 || Number(port) > 65_535)
    refuse(name, "a host with an optional port, such as 'api.example.com' or '*.example.org:8443'", value);
  return { host: wildcard + host, ports: port ? [Number(port)] : DEFAULT_PORTS };
};

export const network: Check<Network> = (value, name) => {
  if (typeof value === 'boolean') return value;
  const entries = value === PUBLIC ? [PUBLIC] : value;
  if (!Array.isArray(entries)) refuse(name, "true, false, 'public' or a list of hosts", value);
  if (entries.length > MAX_RULES) refuse(name, 'a list of at most 1,000 hosts', entries.length);
  return listOf(hostRule)(entries, name);
};
