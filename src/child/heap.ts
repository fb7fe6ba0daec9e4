let isFrugal = false;

/**
 * V8 sizes its heap by the machine, and lets garbage grow to several times what is alive. A reused child's limits were
 * fixed when it started, but it can be told to grow slowly, at some cost in speed.
 */
export function setFrugal(wanted = false): void {
  if (wanted === isFrugal) return;
  const { setFlagsFromString } = process.getBuiltinModule('node:v8');
  setFlagsFromString(`--heap-growing-percent=${wanted ? 40 : 0}`);
  setFlagsFromString(`--semi-space-growth-factor=${wanted ? 1 : 2}`);
  isFrugal = wanted;
}
