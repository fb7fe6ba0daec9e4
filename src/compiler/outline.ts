// Finds the places in tsc's output that `link.ts` rewrites. It parses, so that text in a string is never taken for code.
import { type AnyNode, type CallExpression, type Pattern, type Program, parse } from 'acorn';
import { ancestor as walk } from 'acorn-walk';
import type { Format } from '../loader/build.ts';
import { orElse } from '../util/or-else.ts';

/** Offsets in the code. */
export interface Span {
  start: number;
  end: number;
}

/** An `import` or `export … from` statement, as tsc writes it in CommonJS. */
export interface ImportStatement extends Span {
  specifier: string;
  /** Its call to `require`. */
  call: Span;
  /** It stands below other code. */
  isLate: boolean;
  /** It is `import * as name`, and nothing reads `name.default`. */
  isPlainNamespace: boolean;
}

export interface Outline {
  /** Those of CommonJS's variables that it declares at its top level. */
  declared: string[];
  /** Those that it uses, and neither declares nor tests for with `typeof`. */
  assumed: string[];
  /** Whether it assigns to `module.exports` or `exports.name` at its top level. */
  assignsExports: boolean;
  hasTopLevelAwait: boolean;
  importStatements: ImportStatement[];
  /** Where tsc's helpers and the leading imports end. */
  preambleEnd: number;
  /** The keyword of each `import()`. */
  dynamicImports: Span[];
  importMetas: Span[];
  /** Each `require.main === module`, or its negation. */
  mainChecks: (Span & { isNegated: boolean })[];
}

const COMMONJS_VARIABLES = ['require', 'module', 'exports', '__filename', '__dirname'];

/** Code that does not parse gets an empty outline, and Node says what is wrong with it. */
export function outline(code: string, format: Format, source = ''): Outline {
  const { body } = orElse(() => parseAs(format, code), parseAs(format, ''));
  const text = ({ start, end }: Span) => code.slice(start, end);
  const { used, tested, withDefault, ...found } = searchExpressions(body, text);
  const names = new Set(body.flatMap(namesDeclaredBy));
  const declared = COMMONJS_VARIABLES.filter((name) => names.has(name));
  const assumed = COMMONJS_VARIABLES.filter((name) => used.has(name) && !names.has(name) && !tested.has(name));
  const assignsExports = body.some((statement) => {
    const target = assignedBy(statement);
    const [, variable = ''] = (target && /^(module(?=\.exports$)|exports(?=\.))/.exec(text(target))) ?? [];
    return assumed.includes(variable);
  });
  return { ...found, declared, assumed, assignsExports, ...searchImports(body, text, source, withDefault) };
}

function parseAs(format: Format, code: string): Program {
  return parse(code, {
    ecmaVersion: 'latest',
    sourceType: format === 'esm' ? 'module' : 'script',
    allowAwaitOutsideFunction: true,
    allowImportExportEverywhere: true,
    allowReturnOutsideFunction: true,
  });
}

function searchExpressions(body: AnyNode[], text: (span: Span) => string) {
  const found = {
    used: new Set<string>(),
    tested: new Set<string>(),
    /** The variables whose `default` is read. */
    withDefault: new Set<string>(),
    hasTopLevelAwait: false,
    dynamicImports: [] as Span[],
    importMetas: [] as Span[],
    mainChecks: [] as Outline['mainChecks'],
  };
  const awaitsIn = (ancestors: AnyNode[]) => {
    found.hasTopLevelAwait ||= !ancestors.some(({ type }) => type.includes('Function'));
  };
  const visitors: Parameters<typeof walk>[1] = {
    Identifier: ({ name }) => found.used.add(name),
    UnaryExpression({ operator, argument }) {
      if (operator === 'typeof' && argument.type === 'Identifier') found.tested.add(argument.name);
    },
    MemberExpression({ object, property }) {
      if (object.type === 'Identifier' && /^["']?default["']?$/.test(text(property)))
        found.withDefault.add(object.name);
    },
    AwaitExpression: (_node, _state, ancestors) => awaitsIn(ancestors),
    ForOfStatement: (node, _state, ancestors) => node.await && awaitsIn(ancestors),
    ImportExpression: ({ start }) => found.dynamicImports.push({ start, end: start + 'import'.length }),
    MetaProperty: ({ meta, start, end }) => meta.name === 'import' && found.importMetas.push({ start, end }),
    BinaryExpression({ operator, left, right, start, end }) {
      if (!/^[=!]==?$/.test(operator)) return;
      const sides = [text(left), text(right)];
      if (sides.includes('module') && sides.includes('require.main'))
        found.mainChecks.push({ start, end, isNegated: operator.startsWith('!') });
    },
  };
  for (const statement of body) walk(statement, visitors);
  return found;
}

/** The `source` tells the calls to `require` that tsc wrote from those that the author did. */
function searchImports(body: AnyNode[], text: (span: Span) => string, source: string, withDefault: Set<string>) {
  const specifiersAfter = (pattern: RegExp) => new Set([...source.matchAll(pattern)].map((match) => match[1]));
  const imported = specifiersAfter(/\b(?:from|import)\s*["']([^"'\n]+)/g);
  const required = specifiersAfter(/\brequire\(\s*["']([^"'\n]+)/g);

  const importStatements: ImportStatement[] = [];
  let preambleEnd = 0;
  let isLate = false;
  for (const statement of body) {
    const { start, end } = statement;
    const call = requireCallIn(statement);
    const specifier = call?.arguments[0]?.type === 'Literal' ? String(call.arguments[0].value) : undefined;
    if (call && specifier !== undefined && (imported.has(specifier) || !required.has(specifier))) {
      const [, namespace] = /^const (\S+) = __importStar\(/.exec(text(statement)) ?? [];
      const isPlainNamespace = namespace !== undefined && !withDefault.has(namespace);
      importStatements.push({ start, end, specifier, call: spanOf(call), isLate, isPlainNamespace });
    } else if (preambleEnd > 0) {
      isLate ||= !/^exports\.[\w$.= ]+;$/.test(text(statement));
    } else if (!text(statement).startsWith('Object.defineProperty(exports, "__esModule"')) continue;
    if (!isLate) preambleEnd = end;
  }
  return { importStatements, preambleEnd };
}

/** In `require(…)`, `const a = require(…)` or `exports.a = require(…)`, also within one of tsc's helpers. */
function requireCallIn(statement: AnyNode): CallExpression | undefined {
  let value: AnyNode | null | undefined;
  if (statement.type === 'ExpressionStatement') value = statement.expression;
  if (statement.type === 'VariableDeclaration') value = statement.declarations[0]?.init;
  if (value?.type === 'AssignmentExpression') value = value.right;
  if (isCallOf(/^__(import|export)/, value)) value = (value as CallExpression).arguments[0];
  return isCallOf(/^require$/, value) ? (value as CallExpression) : undefined;
}

function isCallOf(name: RegExp, node: AnyNode | null | undefined): boolean {
  return node?.type === 'CallExpression' && node.callee.type === 'Identifier' && name.test(node.callee.name);
}

function assignedBy(statement: AnyNode): Pattern | undefined {
  const expression = statement.type === 'ExpressionStatement' ? statement.expression : undefined;
  return expression?.type === 'AssignmentExpression' ? expression.left : undefined;
}

function namesDeclaredBy(node: AnyNode | null | undefined): string[] {
  switch (node?.type) {
    case 'Identifier':
      return [node.name];
    case 'ExportNamedDeclaration':
      return namesDeclaredBy(node.declaration);
    case 'ImportDeclaration':
      return node.specifiers.map(({ local }) => local.name);
    case 'VariableDeclaration':
      return node.declarations.flatMap(({ id }) => namesDeclaredBy(id));
    case 'FunctionDeclaration':
    case 'ClassDeclaration':
      return namesDeclaredBy(node.id);
    case 'ObjectPattern':
      return node.properties.flatMap((part) => namesDeclaredBy(part.type === 'Property' ? part.value : part));
    case 'ArrayPattern':
      return node.elements.flatMap(namesDeclaredBy);
    case 'AssignmentPattern':
      return namesDeclaredBy(node.left);
    case 'RestElement':
      return namesDeclaredBy(node.argument);
    default:
      return [];
  }
}

function spanOf({ start, end }: Span): Span {
  return { start, end };
}
