// Under Jest this `require` is Jest's, so the module is transformed as the project says, and `jest.mock` reaches it.
exports.importTask = async (file: string) => {
  try {
    return { default: require(file) };
  } catch (cause) {
    // Wrapped, so that it is not tried again outside Jest, where it would call the real thing in place of each mock.
    throw new Error(`Jest failed to load it (isolate: true loads it without Jest): ${cause}`, { cause });
  }
};
