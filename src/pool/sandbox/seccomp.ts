// The system calls that a sandbox is refused, as the classic BPF program that seccomp(2) takes.

/** Each call's number on x64, and on arm64. */
type Numbers = readonly [x64: number, arm64: number];

/** These calls fail with ENOSYS, so that libraries fall back as they would on an older kernel. */
const ABSENT: Record<string, Numbers> = {
  // These hold memory that no process's size shows.
  memfd_create: [319, 279],
  memfd_secret: [447, 447],
  shmget: [29, 194],
  msgget: [68, 186],
  semget: [64, 190],
  mq_open: [240, 180],
  // These reach parts of the kernel that no namespace covers, or that no task needs.
  add_key: [248, 217],
  request_key: [249, 218],
  keyctl: [250, 219],
  syslog: [103, 116],
  bpf: [321, 280],
  perf_event_open: [298, 241],
  userfaultfd: [323, 282],
  fanotify_init: [300, 262],
  io_uring_setup: [425, 425],
  ptrace: [101, 117],
  pidfd_getfd: [438, 438],
  process_vm_readv: [310, 270],
  process_vm_writev: [311, 271],
  // In a user namespace of its own, a task could mount. A filter cannot read the flags of clone3.
  unshare: [272, 97],
  setns: [308, 268],
  clone3: [435, 435],
};
const CLONE: Numbers = [56, 220];
/**
 * The kernel may give each session its own share of the processor, so setsid does nothing. It still succeeds, because
 * Python and others would not start a subprocess otherwise.
 */
const SETSID: Numbers = [112, 157];
const SOCKET: Numbers = [41, 198];
const SOCKET_PAIR: Numbers = [53, 199];

/** The calls that change a mode, by the argument that holds it. arm64 has no plain chmod, and gives no call 1023. */
const SET_MODE = {
  secondArgument: [
    [90, 1023],
    [91, 52],
  ],
  thirdArgument: [
    [268, 53],
    [452, 452],
  ],
} as const;

/** Set-user-id and set-group-id. */
const SET_ID = 0o6000;
const CLONE_NEWUSER = 0x1000_0000;
/** Unix, IPv4, IPv6 and netlink. Some others, such as vsock, ignore network namespaces. */
const FAMILIES = [1, 2, 10, 16];
/** The bit that marks a call of the x32 ABI, which has its own numbers. */
const X32 = 0x4000_0000;

const ARCHITECTURES: Record<string, { audit: number; column: 0 | 1 }> = {
  x64: { audit: 0xc000_003e, column: 0 },
  arm64: { audit: 0xc000_00b7, column: 1 },
};

/** Where `struct seccomp_data` has each. */
const FIELDS = { number: 0, architecture: 4, firstArgument: 16, secondArgument: 24, thirdArgument: 32 };
const TESTS = { equals: 0x15, atLeast: 0x35, hasBits: 0x45 };
const ERRNO = 0x5_0000;
const ACTIONS = { allow: 0x7fff_0000, skip: ERRNO, absent: ERRNO | 38, forbidden: ERRNO | 1, noSuchFamily: ERRNO | 97 };

type Instruction = [code: number, skipIfTrue: number, skipIfFalse: number, operand: number];

const load = (field: keyof typeof FIELDS): Instruction[] => [[0x20, 0, 0, FIELDS[field]]];
const action = (name: keyof typeof ACTIONS): Instruction[] => [[0x06, 0, 0, ACTIONS[name]]];

/** Runs `body` if the test passes, and skips it otherwise. `body` must end with an action. */
function when(test: keyof typeof TESTS, operand: number, ...body: Instruction[][]): Instruction[] {
  return [[TESTS[test], 0, body.flat().length, operand], ...body.flat()];
}

/** Builds the filter. Returns undefined for an architecture whose system call numbers are not listed here. */
export function seccompFilter(arch: string): Uint8Array | undefined {
  const architecture = ARCHITECTURES[arch];
  if (!architecture) return undefined;
  const { audit, column } = architecture;
  const families = FAMILIES.map((family) => when('equals', family, action('allow')));
  const forbidding = (call: Numbers, argument: keyof typeof FIELDS, bits: number) =>
    when('equals', call[column], load(argument), when('hasBits', bits, action('forbidden')), action('allow'));
  const program = [
    when(
      'equals',
      audit,
      load('number'),
      when('atLeast', X32, action('absent')),
      ...Object.values(ABSENT).map((call) => when('equals', call[column], action('absent'))),
      ...[SOCKET, SOCKET_PAIR].map((call) =>
        when('equals', call[column], load('firstArgument'), ...families, action('noSuchFamily')),
      ),
      when('equals', SETSID[column], action('skip')),
      forbidding(CLONE, 'firstArgument', CLONE_NEWUSER),
      ...SET_MODE.secondArgument.map((call) => forbidding(call, 'secondArgument', SET_ID)),
      ...SET_MODE.thirdArgument.map((call) => forbidding(call, 'thirdArgument', SET_ID)),
      action('allow'),
    ),
    action('absent'),
  ];
  const words = [load('architecture'), ...program]
    .flat()
    .flatMap(([code, ifTrue, ifFalse, operand]) => [code | (ifTrue << 16) | (ifFalse << 24), operand]);
  return new Uint8Array(Uint32Array.from(words).buffer);
}
