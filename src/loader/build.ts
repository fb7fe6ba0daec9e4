// What the compiler hands to the module hooks, and its form on a disk.
import { closeSync, openSync, readdirSync, readFileSync, readSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

export type Format = 'esm' | 'cjs';
/** How a module is asked for. A package may have another file for each. */
export type ImportKind = 'import' | 'require';

/** Compiled code that is left on the disk until it is needed. In bytes. */
interface StoredCode {
  file: string;
  offset: number;
  length: number;
}

/** One of the project's own source files. */
export interface BuiltModule {
  format: Format;
  /** Absent for plain JavaScript, which Node loads as it is. */
  code?: string | StoredCode;
  /** By specifier: relative paths and the tsconfig's aliases, which lead to these files whatever Node would say. */
  imports: Record<string, string>;
  /** By specifier: packages, which Node resolves. The file is used only if Node finds none. */
  packages: Record<string, string>;
  /** For compiled CommonJS: the names that ESM can import from it. */
  exports?: string[];
  /** For compiled CommonJS: ESM's default import of it is `module.exports`, as in Node, and not its `export default`. */
  nodeInterop?: boolean;
  /** For compiled CommonJS: it, or something that it imports, has a top-level `await`. */
  isAsync?: boolean;
}

/** Some entry files and all that they import, as those were at one time. */
export interface Build {
  /** By real path. */
  modules: Record<string, BuiltModule>;
  /** The fingerprint of each file that it was made from, by path. */
  sources: Record<string, string>;
  /** Some of it is loaded by `import`, so the hooks for `require` are not enough. */
  usesImport: boolean;
  /** The folders from which no code may come. */
  forbidden: string[];
}

const INDEX = '.index.json';

/** Whoever reads the folder meanwhile sees all of the build or none. */
export function writeBuild(folder: string, name: string, build: Build): void {
  const file = `${name}.code`;
  const chunks: Buffer[] = [];
  let offset = 0;
  const modules = Object.entries(build.modules).map(([path, module]) => {
    if (typeof module.code !== 'string') return [path, module];
    const bytes = Buffer.from(module.code);
    const code = { file, offset, length: bytes.length };
    chunks.push(bytes);
    offset += bytes.length;
    return [path, { ...module, code }];
  });
  writeFileSync(join(folder, file), Buffer.concat(chunks));
  writeFileSync(join(folder, `${name}.new`), JSON.stringify({ ...build, modules: Object.fromEntries(modules) }));
  renameSync(join(folder, `${name}.new`), join(folder, name + INDEX));
}

/** In order, which for names that start with a time is oldest first. */
export function listBuilds(folder: string): string[] {
  return readdirSync(folder)
    .filter((file) => file.endsWith(INDEX))
    .map((file) => file.slice(0, -INDEX.length))
    .sort();
}

export function readBuild(folder: string, name: string): Build {
  const build: Build = JSON.parse(readFileSync(join(folder, name + INDEX), 'utf8'));
  const file = join(folder, `${name}.code`);
  for (const { code } of Object.values(build.modules)) if (typeof code === 'object') code.file = file;
  return build;
}

export function codeOf({ code }: BuiltModule): string | undefined {
  if (typeof code !== 'object') return code;
  const bytes = Buffer.allocUnsafe(code.length);
  const descriptor = openSync(code.file, 'r');
  try {
    return bytes.toString('utf8', 0, readSync(descriptor, bytes, 0, code.length, code.offset));
  } finally {
    closeSync(descriptor);
  }
}

/** The entries, and every module that they lead to. */
export function reachableFrom(entries: string[], modules: Build['modules']): Set<string> {
  const reached = new Set(entries);
  for (const file of reached) {
    const { imports = {}, packages = {} } = modules[file] ?? {};
    for (const target of [...Object.values(imports), ...Object.values(packages)])
      if (target in modules) reached.add(target);
  }
  return reached;
}

/** The modules of every build in a folder. Where several have a file, the oldest stands. */
export function readModules(folder: string): Build['modules'] {
  const newestFirst = listBuilds(folder).reverse();
  return Object.assign({}, ...newestFirst.map((name) => readBuild(folder, name).modules));
}
