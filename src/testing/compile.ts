import { Compiler } from '../catalog/compiler.ts';
import { importDefault } from '../child/import.ts';
import { makeScratch, removeFolder } from '../pool/folders.ts';

/** Loads the task modules that the test's own loader cannot. It always runs under Node's loader, never under Jest's. */
export class CompiledTasks {
  readonly #scratch = makeScratch();
  readonly #compiler = new Compiler(this.#scratch);

  /** Gives the module's default export. */
  async import(file: string): Promise<unknown> {
    return importDefault(await this.#compiler.compile(file));
  }

  close(): Promise<void> {
    return removeFolder(this.#scratch);
  }
}
