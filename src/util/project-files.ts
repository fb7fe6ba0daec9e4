// The names of this package's files beside a project's package.json.

export const EMBEDDED_FOLDER = '.runner';
export const CONFIG_FILES = ['ts', 'mts', 'cts', 'js', 'mjs', 'cjs'].map((extension) => `runner.config.${extension}`);
export const ENV_FILES = ['.env.local', '.env'];
