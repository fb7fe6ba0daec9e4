// pg-runner needs nothing here. This only keeps Next.js from looking up advisories over the network during the tests.
export default { experimental: { agentUpgrade: false } };
