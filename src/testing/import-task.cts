// Under Jest this `require` is Jest's, so the module is transformed as the project says, and `jest.mock` reaches it.
exports.importTask = async (file: string) => ({ default: require(file) });
