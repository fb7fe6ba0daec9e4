// The build joins this folder into `bundle.cjs`, which a module hook can load without waiting.
export { writeBuild } from '../loader/build.ts';
export { Compiler } from './compiler.ts';
