// Lists every export of the built declarations, and every inner declaration that those mention. No file is named,
// and the order is that of the names, so moving code leaves the listing as it is.
import { readFileSync } from "node:fs"
import { join } from "node:path"
import * as ts from "typescript/ast"
import { type Project, type Symbol, SymbolFlags } from "typescript/sync"
import { entryPoints, root } from "../project.ts"
import { importedName, type Mention, mentionIn, moduleName } from "./mentions.ts"

interface Edit {
  readonly start: number
  readonly end: number
  readonly text: string
}

interface Export {
  readonly name: string
  readonly symbol: Symbol
  readonly typeOnly: boolean
}

const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : Number(a.name > b.name))

const statementOf = (node: ts.Node): ts.Node => (ts.isVariableDeclaration(node) ? node.parent.parent : node)

const isBinding = (node: ts.Node): boolean =>
  [ts.isImportSpecifier, ts.isImportClause, ts.isNamespaceImport, ts.isExportSpecifier, ts.isNamespaceExport].some(
    (is) => is(node)
  )

const descendants = (node: ts.Node): Array<ts.Node> => {
  const found = [node]
  node.forEachChild((child) => void found.push(...descendants(child)))
  return found
}

interface Listing {
  readonly text: string
  /** The exports that have no doc comment. */
  readonly undocumented: ReadonlyArray<string>
  /** The declared names of the types that exports mention and users cannot import. Two types may share a name. */
  readonly unexported: ReadonlyArray<string>
}

/** Reads the declarations that the compiler wrote to `<folder>/dist`. */
export const listingOf = (project: Project, folder: string): Listing => {
  const { checker, program } = project
  const dist = join(folder, "dist")
  const names = new Map<Symbol, string>()
  const inner: Array<{ name: string; symbol: Symbol }> = []

  const nodesOf = (symbol: Symbol): Array<ts.Node> => symbol.declarations.flatMap((node) => node.resolve(project) ?? [])
  const ownNodesOf = (symbol: Symbol): Array<ts.Node> => nodesOf(symbol).filter((node) => !isBinding(node))
  const isModule = (symbol: Symbol): boolean => nodesOf(symbol).some(ts.isSourceFile)
  const isOurs = (symbol: Symbol): boolean =>
    nodesOf(symbol).some((node) => node.getSourceFile().fileName.startsWith(dist))

  /** One name can be a type declared on the spot, and also lead to a module or a value elsewhere. */
  const meaningsOf = (symbol: Symbol): Array<Symbol> => [
    ...(ownNodesOf(symbol).length > 0 ? [symbol] : []),
    ...(symbol.flags & SymbolFlags.Alias ? [checker.getAliasedSymbol(symbol)] : [])
  ]

  const exportsOf = (module: Symbol, prefix: string): Array<Export> => {
    const values = checker.getPropertiesOfType(checker.getTypeOfSymbol(module)).map(({ name }) => name)
    return checker
      .getExportsOfModule(module)
      .toSorted(byName)
      .flatMap((exported) =>
        meaningsOf(exported).flatMap((symbol) => {
          const name = prefix + exported.name
          const typeOnly = (symbol.flags & SymbolFlags.Value) !== 0 && !values.includes(exported.name)
          const isNew = !names.has(symbol)
          if (isNew) names.set(symbol, name)
          return [{ name, symbol, typeOnly }, ...(isNew && isModule(symbol) ? exportsOf(symbol, `${name}.`) : [])]
        })
      )
  }

  const nameOf = (symbol: Symbol): string => {
    const known = names.get(symbol)
    if (known !== undefined) return known
    const own = `~${isModule(symbol) ? "module" : symbol.name}`
    const namesakes = inner.filter(({ name }) => name.split("#")[0] === own).length
    const name = namesakes === 0 ? own : `${own}#${namesakes + 1}`
    names.set(symbol, name)
    inner.push({ name, symbol })
    if (isModule(symbol)) inner.push(...exportsOf(symbol, `${name}.`))
    return name
  }

  const isListable = (symbol: Symbol): boolean =>
    isOurs(symbol) &&
    ownNodesOf(symbol).some((node) => ts.isSourceFile(node) || ts.isSourceFile(statementOf(node).parent))

  const renaming = ({ parts, start }: Mention): Array<Edit> => {
    for (const { end, node } of parts.toReversed()) {
      const symbol = checker.getSymbolAtLocation(node)
      if (symbol === undefined) continue
      const ours = meaningsOf(symbol).find(isListable)
      if (ours !== undefined) return [{ start, end, text: nameOf(ours) }]
      if (node !== parts[0]?.node) continue
      const [declaration] = isOurs(symbol) ? nodesOf(symbol) : []
      const text = ts.isStringLiteral(node) ? moduleName(node) : declaration && importedName(declaration)
      if (text !== undefined) return [{ start, end, text }]
    }
    return []
  }

  const print = (declaration: ts.Node): string => {
    const statement = statementOf(declaration)
    const source = statement.getSourceFile().text
    const edits = descendants(statement).flatMap((node): Array<Edit> => {
      const mention = mentionIn(node)
      const comments = node === statement ? [] : (node.jsDoc ?? [])
      const cuts = comments.map((comment) => ({
        start: source.indexOf("/**", comment.pos),
        end: comment.end,
        text: ""
      }))
      return [...cuts, ...(mention === undefined ? [] : renaming(mention))]
    })
    return edits
      .toSorted((a, b) => b.start - a.start)
      .reduce(
        (all, { end, start, text }) => all.slice(0, start) + text + all.slice(end),
        source.slice(0, statement.end)
      )
      .slice(statement.getStart())
      .replace(/^(export )?(declare )?/, "")
      .replaceAll(/\n\s*\n/g, "\n")
  }

  const describe = ({ name, symbol, typeOnly }: Omit<Export, "typeOnly"> & Partial<Export>): string => {
    const heading = `- ${name}${typeOnly ? " (its type only)" : ""}`
    if (names.get(symbol) !== name) return `${heading} is ${names.get(symbol)}`
    if (isModule(symbol)) return `${heading} is a module`
    return [heading, ...ownNodesOf(symbol).map(print)].join("\n").replaceAll("\n", "\n    ")
  }

  /** A module's comment is read from its source, because the compiler drops it with an unused import. */
  const isDocumented = (symbol: Symbol): boolean =>
    ownNodesOf(symbol).some((node) => {
      if (!ts.isSourceFile(node)) return (statementOf(node).jsDoc ?? []).length > 0
      return readFileSync(node.fileName.replace(dist, join(root, "src")).replace(/\.d\.ts$/, ".ts"), "utf8").startsWith(
        "/**"
      )
    })

  const entries = entryPoints.toSorted(byName).map(({ file, name }) => {
    const source = program.getSourceFile(join(folder, file.replace(/\.js$/, ".d.ts")))
    const module = source && checker.getSymbolAtLocation(source)
    if (module === undefined) throw new Error(`The entry point ${name} leads to ${file}, which is not built`)
    const same = names.get(module)
    return { name, same, exports: same === undefined ? exportsOf(module, "") : [] }
  })
  const sections = entries.map(({ exports, name, same }) =>
    same === undefined ? [`# ${name}`, ...exports.map(describe)].join("\n\n") : `# ${name} is ${same}`
  )
  // Describing one inner declaration can add more to the list that is being read.
  const mentioned = Array.from(inner, (one) => ({ name: one.name, text: describe(one) })).toSorted(byName)
  const text = [...sections, "# Mentioned above, but not exported", ...mentioned.map(({ text }) => text)].join("\n\n")

  return {
    text: `${text}\n`,
    undocumented: entries
      .flatMap(({ exports }) => exports)
      .filter(({ name, symbol }) => names.get(symbol) === name && !isDocumented(symbol))
      .map(({ name }) => name),
    // The compiler writes `X_base` for a class that extends an expression. Nobody could export it.
    unexported: inner.map(({ name }) => name.replace(/^~|#\d+/g, "")).filter((name) => !name.endsWith("_base"))
  }
}
