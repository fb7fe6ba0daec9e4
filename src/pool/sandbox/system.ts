// What every sandbox needs of the machine.
import { existsSync, lstatSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { UsageError } from '../../job/errors/classes.ts';
import { findProgram } from '../process/launch.ts';
import { readProc } from '../process/proc.ts';
import { seccompFilter } from './seccomp.ts';

export const SANDBOX_PATH = '/usr/local/bin:/usr/bin:/bin';

/** Not all of /usr, where applications and their secrets often live. */
const PROGRAMS = ['/usr', '/usr/local', ''].flatMap((prefix) =>
  ['bin', 'lib', 'lib64', 'libexec', 'share'].map((folder) => `${prefix}/${folder}`),
);
const SETTINGS = ['/etc/alternatives', '/etc/fonts', '/etc/ld.so.cache', '/var/cache/fontconfig'];
export const NETWORK_SETTINGS = [
  '/etc/hosts',
  '/etc/resolv.conf',
  '/etc/nsswitch.conf',
  '/etc/ssl/certs',
  '/etc/pki/tls/certs',
  '/etc/pki/ca-trust',
];

export interface System {
  bwrap: string;
  filter: Uint8Array;
  prlimit: string;
  /** Set only if the worker is the machine's root, as opposed to root in a user namespace. */
  setpriv?: string;
  /** The paths of Node, and of the system's programs and fonts. */
  paths: string[];
  links: { at: string; to: string }[];
}

/**
 * Finds the programs and paths that a sandbox needs. If the machine cannot run one, throws an error that says what to
 * install.
 */
export function findSystem(): System {
  const unavailable = (why: string): never => {
    throw new UsageError(`Modules under untrusted/ only run in a sandbox, which needs ${why}`);
  };
  if (process.platform === 'win32') return unavailable('Linux. On Windows, run the worker under WSL');
  const filter = process.platform === 'linux' ? seccompFilter(process.arch) : undefined;
  if (!filter) return unavailable(`Linux on x64 or arm64. This is ${process.platform} on ${process.arch}`);
  const bwrap = findProgram('bwrap') ?? unavailable('bubblewrap. Install it, as with "apt install bubblewrap"');
  const isRoot = process.geteuid?.() === 0 && /^ *0 +0 +4294967295/.test(readProc('self', 'uid_map'));
  const utility = (name: string) =>
    findProgram(name, SANDBOX_PATH) ?? unavailable(`${name}. Install it, as with "apt install util-linux"`);
  const present = PROGRAMS.filter(existsSync);
  const links = present.filter((path) => lstatSync(path).isSymbolicLink());
  const folders = present.filter((path) => !links.includes(path));
  const node = nodeFiles().filter((path) => !folders.some((folder) => `${path}/`.startsWith(`${folder}/`)));
  return {
    bwrap,
    filter,
    prlimit: utility('prlimit'),
    setpriv: isRoot ? utility('setpriv') : undefined,
    paths: [...folders, ...SETTINGS.filter(existsSync), ...node],
    links: links.map((at) => ({ at, to: readlinkSync(at) })),
  };
}

/** Some builds of Node come with libraries of their own. */
function nodeFiles(): string[] {
  const libraries = join(dirname(process.execPath), '../lib');
  const isLinked = sharedObjects().some((file) => dirname(file) === libraries);
  return isLinked ? [process.execPath, libraries] : [process.execPath];
}

function sharedObjects(): string[] {
  return readFileSync('/proc/self/maps', 'utf8').match(/\/.*\.so[.\d]*$/gm) ?? [];
}
