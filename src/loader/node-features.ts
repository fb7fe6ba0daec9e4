/** By major version, the first release whose `module.registerHooks` works beside CommonJS and beside other hooks. */
const FIRST_WITH_SYNC_HOOKS: Record<number, [minor: number, patch: number]> = { 22: [22, 3], 24: [11, 1], 25: [1, 0] };

const [major = 0, minor = 0, patch = 0] = process.versions.node.split('.').map(Number);
const [leastMinor, leastPatch] = FIRST_WITH_SYNC_HOOKS[major] ?? [major > 25 ? 0 : Infinity, 0];

/** Without them, the hooks for `import` need a thread of their own, and do not see the ESM that `require` loads. */
export const HAS_SYNC_HOOKS = minor > leastMinor || (minor === leastMinor && patch >= leastPatch);
