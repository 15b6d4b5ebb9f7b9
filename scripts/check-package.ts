// Installs the package in empty folders, from its tarball and from a git repository, and uses it there as its users
// would. Only `effect` is beside it at first: the optional peers are installed last.
import assert from "node:assert/strict"
import { execFileSync, spawnSync } from "node:child_process"
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { pathToFileURL } from "node:url"
import { brokenLinksOf, programsOf } from "./manual.ts"
import { bin, entryPoints, inEmptyFolder, manifestOf, root } from "./project.ts"

const run = (cwd: string, command: string, ...args: Array<string>): void => {
  console.log(`\n$ ${command} ${args.join(" ")}`)
  execFileSync(command, args, { cwd, stdio: "inherit", timeout: 600_000 })
}

/** Installs `packages` as they are named, and `pinned` at the versions that the tests run against. */
const install = (folder: string, packages: ReadonlyArray<string>, pinned: ReadonlyArray<string>): void => {
  const versions = pinned.map((name) => `${name}@${manifestOf(`node_modules/${name}`).version}`)
  run(
    folder,
    "npm",
    "install",
    "--prefer-offline",
    "--no-audit",
    "--no-fund",
    "--loglevel=error",
    ...packages,
    ...versions
  )
}

/** Every entry point that is not here must load, and compile, with `effect` alone. */
const peerOf: Readonly<Record<string, string>> = {
  "effect-troupe/openai": "openai",
  "effect-troupe/anthropic": "@anthropic-ai/sdk",
  "effect-troupe/langchain": "@langchain/core"
}

const standalone = entryPoints.map(({ name }) => name).filter((name) => !(name in peerOf))

/** A module that makes the compiler, and then Node, load these entry points. */
const importing = (names: ReadonlyArray<string>): string =>
  names.map((name, at) => `export * as entry${at} from "${name}"\n`).join("")

const compilerOptions = {
  target: "ESNext",
  module: "NodeNext",
  strict: true,
  skipLibCheck: false,
  types: ["node"],
  typeRoots: [join(root, "node_modules/@types")]
}

const bundler = ["--noEmit", "--module", "preserve", "--moduleResolution", "bundler"]

const checkContents = (installed: string): void => {
  const shipped = ["CONTRIBUTING.md", "LICENSE", "README.md", "dist", "docs", "examples", "package.json", "src"]
  const found = readdirSync(installed).filter((name) => name !== "node_modules")
  assert.deepEqual(found.toSorted(), shipped)
  assert.deepEqual(brokenLinksOf(join(installed, "README.md")), [])

  const built = readdirSync(join(installed, "dist"), { recursive: true, encoding: "utf8" })
  for (const map of built.filter((file) => file.endsWith(".map")).map((file) => join(installed, "dist", file))) {
    const [source] = JSON.parse(readFileSync(map, "utf8")).sources
    assert.ok(existsSync(join(dirname(map), source)), `${map} leads to ${source}, which is not in the package`)
  }
}

const checkUse = (folder: string, source: string): void => {
  mkdirSync(folder)
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }))
  install(folder, [source], ["effect"])
  checkContents(join(folder, "node_modules/effect-troupe"))

  const programs = programsOf("README.md")
  assert.notDeepEqual(programs, [], "README.md shows no program with its output")
  cpSync(join(root, "test/package/consumer"), folder, { recursive: true })
  for (const { code, line } of programs) writeFileSync(join(folder, `readme-${line}.ts`), code)
  writeFileSync(join(folder, "standalone.ts"), importing(standalone))
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }))
  run(folder, bin("tsc"))
  run(folder, bin("tsc"), ...bundler)
  for (const program of ["standalone.js", "consumer.js", "command.js"]) run(folder, process.execPath, program)
  for (const { line, output } of programs) {
    const options = { cwd: folder, encoding: "utf8", timeout: 60_000 } as const
    assert.equal(execFileSync(process.execPath, [`readme-${line}.js`], options), output)
  }
}

const checkWithPeers = (folder: string): void => {
  install(folder, [], Object.values(peerOf))
  writeFileSync(join(folder, "withPeers.ts"), importing(Object.keys(peerOf)))
  run(folder, bin("tsc"), "--skipLibCheck")
  run(folder, process.execPath, "withPeers.js")

  // The peers' own declarations are not ours to vouch for, so only the errors in ours count.
  const { stdout } = spawnSync(bin("tsc"), ["--noEmit", "--pretty", "false"], { cwd: folder, encoding: "utf8" })
  assert.deepEqual(
    stdout.split("\n").filter((line) => line.startsWith("node_modules/effect-troupe/")),
    []
  )
}

/** A new repository that holds the checkout as it is now, so that uncommitted work is checked too. */
const snapshot = (repository: string): string => {
  const git = [
    "--git-dir",
    repository,
    "--work-tree",
    root,
    "-c",
    "user.name=check",
    "-c",
    "user.email=check@localhost"
  ]
  run(root, "git", "init", "--quiet", "--bare", repository)
  run(root, "git", ...git, "add", "--all")
  run(root, "git", ...git, "commit", "--quiet", "--no-gpg-sign", "--message", "Snapshot")
  return `git+${pathToFileURL(repository).href}`
}

inEmptyFolder((folder) => {
  run(root, "npm", "pack", "--loglevel=warn", "--pack-destination", folder)
  const tarball = join(folder, ...readdirSync(folder))
  checkUse(join(folder, "from-tarball"), tarball)
  checkWithPeers(join(folder, "from-tarball"))
  checkUse(join(folder, "from-git"), snapshot(join(folder, "repository.git")))

  run(root, bin("publint"), "run", tarball, "--strict")
  run(root, bin("attw"), tarball, "--profile", "esm-only", "--format", "ascii")
  console.log("\nThe package works, from its tarball and from git.")
})
