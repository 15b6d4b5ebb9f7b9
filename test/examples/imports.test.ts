import { readdirSync, readFileSync } from "node:fs"
import { isBuiltin } from "node:module"
import { join, posix, sep } from "node:path"
import { expect, it } from "vitest"
import { root } from "../bundle.ts"

const manifest: Record<"exports" | "dependencies" | "devDependencies", object> = JSON.parse(
  readFileSync(join(root, "package.json"), "utf8")
)
const entryPoints = Object.keys(manifest.exports).map((entry) => entry.replace(".", "effect-troupe"))
const packages = Object.keys({ ...manifest.dependencies, ...manifest.devDependencies })

const importsOf = (source: string): Array<string> =>
  Array.from(source.matchAll(/\b(?:from |import\(?\s*|require\(\s*)"([^"\n]+)"/g), ([, specifier = ""]) => specifier)

/** `test` is not in the package, and a user's program cannot import from `src`. */
const isAllowed = (file: string, specifier: string): boolean =>
  specifier.startsWith(".")
    ? posix.join(posix.dirname(file), specifier).startsWith("examples/")
    : isBuiltin(specifier) ||
      entryPoints.includes(specifier) ||
      packages.some((name) => specifier === name || specifier.startsWith(`${name}/`))

const refusedIn = (file: string, source: string): Array<string> =>
  importsOf(source)
    .filter((specifier) => !isAllowed(file, specifier))
    .map((specifier) => `${file} imports ${specifier}`)

it("ships examples that import only each other, the package's entry points and other packages", () => {
  const files = readdirSync(join(root, "examples"), { recursive: true, encoding: "utf8" })
    .filter((file) => /\.m?[jt]sx?$/.test(file))
    .map((file) => `examples/${file.replaceAll(sep, "/")}`)

  expect(files).toEqual(expect.arrayContaining(["examples/shared/offline.ts", "examples/layers/stock.mjs"]))
  expect(files.flatMap((file) => refusedIn(file, readFileSync(join(root, file), "utf8")))).toEqual([])
})

it.each([
  'import { startStandIn } from "../../test/stand-ins/index.ts"',
  'import type {\n  Node\n} from "../../src/cli/callTree.ts"',
  'export * from "effect-troupe/src/index.ts"',
  'import "../../scripts/project.ts"',
  'await import("../../src/index.ts")'
])("catches an import that leaves the examples: %j", (source) => {
  expect(refusedIn("examples/shared/planted.ts", source)).toHaveLength(1)
})
