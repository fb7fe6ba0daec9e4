// A child's entry point. It runs `library.js`, from bytecode if the worker has some.
const { existsSync, readFileSync } = process.getBuiltinModule('node:fs');
const { Script } = process.getBuiltinModule('node:vm');

// Popped, so that a task that parses the command line finds it empty. A task's thread or subprocess has no such
// argument.
const argument = require.main === module ? JSON.parse(process.argv.pop() as string) : undefined;
const filename = `${__dirname}/library.js`;
const cachedData = argument && existsSync(argument.bytecode) ? readFileSync(argument.bytecode) : undefined;
const script = new Script(readFileSync(filename, 'utf8'), { filename, cachedData });
const { api, serve } = script.runInThisContext()(require, filename, (name: string) => import(name));

module.exports = { api, script };
if (argument) serve(argument);
