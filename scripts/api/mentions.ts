// Finds the names that a declaration mentions, so that it reads the same however its file imports them.
import * as ts from "typescript/ast"

/** A dotted name in a type, such as `Effect.Effect` or `import("./file.ts").Name`. */
export interface Mention {
  readonly start: number
  /** Its parts from left to right. The first is a string if the name begins with `import(…)`. */
  readonly parts: ReadonlyArray<{ readonly node: ts.Node; readonly end: number }>
}

const partsOf = (name: ts.Node): Mention["parts"] => {
  if (ts.isQualifiedName(name)) return [...partsOf(name.left), ...partsOf(name.right)]
  if (ts.isPropertyAccessExpression(name)) return [...partsOf(name.expression), ...partsOf(name.name)]
  return [{ node: name, end: name.end }]
}

const nameIn = (node: ts.Node): ts.Node | undefined => {
  if (ts.isTypeReferenceNode(node)) return node.typeName
  if (ts.isTypeQueryNode(node)) return node.exprName
  if (ts.isExpressionWithTypeArguments(node) || ts.isComputedPropertyName(node)) return node.expression
  return undefined
}

export const mentionIn = (node: ts.Node): Mention | undefined => {
  if (ts.isImportTypeNode(node) && ts.isLiteralTypeNode(node.argument)) {
    const module = { node: node.argument.literal, end: node.argument.end + ")".length }
    const start = node.argument.getStart() - "import(".length
    return { start, parts: [module, ...(node.qualifier === undefined ? [] : partsOf(node.qualifier))] }
  }
  const name = nameIn(node)
  return name && { start: name.getStart(), parts: partsOf(name) }
}

/** How the listing names another package's module. */
export const moduleName = (specifier: ts.Node): string =>
  /^"effect\/([A-Z]\w*)"$/.exec(specifier.getText())?.[1] ?? `import(${specifier.getText()})`

/** How the listing names what an import from another package declares. */
export const importedName = (declaration: ts.Node): string | undefined => {
  let statement = declaration
  while (!ts.isImportDeclaration(statement)) {
    if (ts.isSourceFile(statement)) return undefined
    statement = statement.parent
  }
  const module = moduleName(statement.moduleSpecifier)
  if (ts.isImportSpecifier(declaration)) return `${module}.${(declaration.propertyName ?? declaration.name).getText()}`
  return ts.isNamespaceImport(declaration) ? module : `${module}.default`
}
