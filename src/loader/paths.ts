// Kinds of file and of specifier, which the compiler and the hooks must agree on.

/** Node cannot run it as it is. */
export function needsCompiling(file: string): boolean {
  return /\.([cm]?ts|[tj]sx)$/i.test(file);
}

export function isInstalled(file: string): boolean {
  return /[/\\]node_modules[/\\]/.test(file);
}

export function isRelative(specifier: string): boolean {
  return /^\.\.?([/\\]|$)/.test(specifier);
}
