import { PROXY_URL } from '../../../child/network/address.ts';
import type { HostRule } from '../../../job/options/hosts.ts';
import { ownFile } from '../../process/release.ts';

const LOOPBACK = ['localhost', '127.0.0.1', '::1'];

/** The variables that lead a sandbox's programs to the proxy. `granted` are its other variables. */
export function proxyVariables(rules: HostRule[], granted: Record<string, string>): Record<string, string> {
  // A task may start servers of its own, unless its grant means the machine's loopback by these names.
  const own = rules.some(({ host }) => LOOPBACK.includes(host)) ? [] : LOOPBACK;
  const values = { http_proxy: PROXY_URL, https_proxy: PROXY_URL, no_proxy: own.join(',') };
  return {
    ...values,
    ...Object.fromEntries(Object.entries(values).map(([name, value]) => [name.toUpperCase(), value])),
    // Not a flag, so that each Node that the task starts has it too.
    NODE_OPTIONS:
      `--require ${JSON.stringify(ownFile('child/network/route.cjs'))} ${granted.NODE_OPTIONS ?? ''}`.trim(),
  };
}
