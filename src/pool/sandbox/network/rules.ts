// Decides where a sandbox may connect to. Nothing here touches the network.
import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';
import { type HostRule, PUBLIC } from '../../../job/options/hosts.ts';

const GLOBAL_UNICAST = ipaddr.IPv6.parseCIDR('2000::/3');
/** A NAT64 gateway leads these to the IPv4 address in their last four bytes. */
const NAT64 = ipaddr.IPv6.parseCIDR('64:ff9b::/96');
/** Azure gives each machine its settings at this address, which by its range is public. */
const CLOUD_PLATFORM = '168.63.129.16';

/** Whether the rules name this host, which is normalized, with this port. Only then is a name looked up. */
export function isHostAllowed(rules: HostRule[], host: string, port: number): boolean {
  const matches = (rule: string) =>
    rule === PUBLIC || rule === host || (rule.startsWith('*.') && !isIP(host) && host.endsWith(rule.slice(1)));
  return rules.some((rule) => rule.ports.includes(port) && matches(rule.host)) || isListed(rules, host, port);
}

/** Whether an allowed host may be reached at this address. `own` are the machine's addresses and the database's. */
export function isAddressAllowed(rules: HostRule[], address: string, port: number, own: string[]): boolean {
  if (isListed(rules, address, port)) return true;
  const parsed = unmapped(address);
  const isGlobal = parsed.range() === 'unicast' && (parsed instanceof ipaddr.IPv4 || parsed.match(GLOBAL_UNICAST));
  return isGlobal && ![...own, CLOUD_PLATFORM].some((other) => isSame(other, address));
}

function isListed(rules: HostRule[], address: string, port: number): boolean {
  return (
    isIP(address) > 0 && rules.some(({ host, ports }) => isIP(host) && ports.includes(port) && isSame(host, address))
  );
}

function isSame(a: string, b: string): boolean {
  return unmapped(a).toString() === unmapped(b).toString();
}

function unmapped(address: string): ipaddr.IPv4 | ipaddr.IPv6 {
  const parsed = ipaddr.process(address.replace(/%.*/, ''));
  return parsed instanceof ipaddr.IPv6 && parsed.match(NAT64)
    ? ipaddr.fromByteArray(parsed.toByteArray().slice(12))
    : parsed;
}
