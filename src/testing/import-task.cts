// Under Jest this `require` is Jest's, so the module is transformed as the project says, and `jest.mock` reaches it.
exports.importTask = async (file: string) => {
  try {
    return { default: require(file) };
  } catch (cause) {
    // Wrapped so that the caller does not retry the import outside Jest, where the task would bypass the test's mocks.
    throw new Error(`Jest failed to load it (isolate: true loads it without Jest): ${cause}`, { cause });
  }
};
