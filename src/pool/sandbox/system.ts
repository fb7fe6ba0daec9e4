// What every sandbox needs of the machine.
import { existsSync, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { UsageError } from '../../job/errors/classes.ts';
import { orElse } from '../../util/or-else.ts';
import { findProgram } from '../process/launch.ts';
import { readProc } from '../process/proc.ts';
import { seccompFilter } from './seccomp.ts';

export const SANDBOX_PATH = '/usr/local/bin:/usr/bin:/bin';

/** Not all of /usr, where applications and their secrets often live. */
const PROGRAMS = ['/usr', '/usr/local', ''].flatMap((prefix) =>
  ['bin', 'lib', 'lib64', 'libexec', 'share', 'include'].map((folder) => `${prefix}/${folder}`),
);
/** By folder: the settings that programs need, or that hold them to the machine's policy. None is a place for secrets. */
const SETTINGS: Record<string, RegExp> = {
  '/etc':
    /^(alternatives|fonts|ld\.so\.cache|ImageMagick(-\d+)?|ghostscript|papersize|java(-.*)?|crypto-policies|python3[.\d]*|mime\.types|texmf|libreoffice)$/,
  '/etc/chromium.d': /^(?!apikeys$)/,
  '/etc/chromium/policies': /^managed$/,
  '/var/cache': /^fontconfig$/,
  '/var/lib': /^(ghostscript|texmf)$/,
};
/** The folder within a program's settings where Java keeps its JMX passwords. */
const PASSWORDS = 'management';
export const CERTIFICATES = ['/etc/ssl/certs', '/etc/pki/tls/certs', '/etc/pki/ca-trust', '/etc/pki/java'];
export const RESOLVER_SETTINGS = ['/etc/hosts', '/etc/resolv.conf', '/etc/nsswitch.conf'];

export interface System {
  bwrap: string;
  filter: Uint8Array;
  prlimit: string;
  /** Set only if the worker is the machine's root, as opposed to root in a user namespace. */
  setpriv?: string;
  /** The paths of Node, and of the system's programs and fonts. */
  paths: string[];
  /** Those of `paths` that hold settings. */
  settings: string[];
  /** Folders within those that are not shown. */
  hidden: string[];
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
  // Each mount slows every sandbox's start, so an empty folder gets none.
  const folders = present.filter((path) => !links.includes(path) && orElse(() => readdirSync(path).length > 0, true));
  const node = nodeFiles().filter((path) => !folders.some((folder) => `${path}/`.startsWith(`${folder}/`)));
  const settings = Object.entries(SETTINGS)
    .flatMap(([folder, wanted]) =>
      orElse(() => readdirSync(folder), []).flatMap((name) => (wanted.test(name) ? join(folder, name) : [])),
    )
    .filter(existsSync);
  return {
    bwrap,
    filter,
    prlimit: utility('prlimit'),
    setpriv: isRoot ? utility('setpriv') : undefined,
    paths: [...folders, ...settings, ...node],
    settings,
    hidden: settings.map((path) => join(path, PASSWORDS)).filter(existsSync),
    links: links.map((at) => ({ at, to: readlinkSync(at) })),
  };
}

/** By what bubblewrap prints when it cannot make a sandbox. */
const REMEDIES: [RegExp, string][] = [
  [
    /bwrap: Unknown option/,
    'The sandbox needs bubblewrap 0.7 or later, and Ubuntu 22.04 has 0.6. Install a newer one earlier on PATH, or move to Ubuntu 24.04 or Debian 12',
  ],
  [
    /bwrap: (setting up [ug]id map|loopback: Failed RTM_NEW\w+): (Permission denied|Operation not permitted)/,
    'AppArmor restricts user namespaces, as on Ubuntu 24.04. Give bwrap a profile with "userns," in /etc/apparmor.d/bwrap, as docs/sandbox.md shows',
  ],
  [
    /bwrap: (No permissions? to creat|Creating new namespace failed|Failed to make \/ slave|Can't mount proc)/,
    "This user may not make namespaces. Check the sysctl user.max_user_namespaces, and in a container its seccomp and AppArmor profiles: Docker's defaults allow none",
  ],
];

/** What to do about a sandbox that could not start, if `problem` shows a known cause. */
export function remedyFor(problem: string): string | undefined {
  return REMEDIES.find(([symptom]) => symptom.test(problem))?.[1];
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
