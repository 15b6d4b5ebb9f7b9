// Packs the package, installs it with only `effect` beside it, and uses it there as its users would.
// Entry points that are built on an optional peer are checked last, once that peer is installed.
import assert from "node:assert/strict"
import { execFileSync } from "node:child_process"
import { cpSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { readmeExample } from "../test/examples/readme.ts"

const root = fileURLToPath(new URL("..", import.meta.url))
const folder = mkdtempSync(join(tmpdir(), "effect-troupe-"))

const run = (cwd: string, command: string, ...args: Array<string>): void => {
  console.log(`\n$ ${command} ${args.join(" ")}`)
  execFileSync(command, args, { cwd, stdio: "inherit", timeout: 180_000 })
}

const bin = (name: string): string => join(root, "node_modules/.bin", name)

const manifest = (directory: string): { readonly version: string; readonly exports: object } =>
  JSON.parse(readFileSync(join(root, directory, "package.json"), "utf8"))

/** Installs packages at the versions that the tests run against. */
const install = (names: ReadonlyArray<string>, ...tarballs: Array<string>): void => {
  const pinned = names.map((name) => `${name}@${manifest(`node_modules/${name}`).version}`)
  run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...tarballs, ...pinned)
}

/** Every entry point that is not here must load, and compile, with `effect` alone. */
const peerOf: Readonly<Record<string, string>> = {
  "./openai": "openai",
  "./anthropic": "@anthropic-ai/sdk",
  "./langchain": "@langchain/core"
}

const entryPoints = Object.keys(manifest(".").exports).filter((entry) => entry !== "./package.json")
const standalone = entryPoints.filter((entry) => !(entry in peerOf))
const withPeer = entryPoints.filter((entry) => entry in peerOf)

/** A module that makes the compiler, and then Node, load these entry points. */
const importing = (entries: ReadonlyArray<string>): string =>
  entries.map((entry, at) => `export * as entry${at} from "effect-troupe${entry.slice(1)}"\n`).join("")

const compilerOptions = {
  target: "ESNext",
  module: "NodeNext",
  strict: true,
  skipLibCheck: false,
  types: ["node"],
  typeRoots: [join(root, "node_modules/@types")]
}

try {
  run(root, "npm", "pack", "--loglevel=warn", "--pack-destination", folder)
  const tarball = join(folder, ...readdirSync(folder))

  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }))
  install(["effect"], tarball)

  cpSync(join(root, "test/package/consumer"), folder, { recursive: true })
  writeFileSync(join(folder, "readme.ts"), readmeExample.code)
  writeFileSync(join(folder, "standalone.ts"), importing(standalone))
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }))
  run(folder, bin("tsc"))
  run(folder, process.execPath, "standalone.js")
  run(folder, process.execPath, "consumer.js")
  const printed = execFileSync(process.execPath, ["readme.js"], { cwd: folder, encoding: "utf8", timeout: 30_000 })
  assert.equal(printed, readmeExample.output)

  if (withPeer.length > 0) {
    install(withPeer.flatMap((entry) => peerOf[entry] ?? []))
    writeFileSync(join(folder, "withPeer.ts"), importing(withPeer))
    // The peers' own declarations are not ours to vouch for.
    run(folder, bin("tsc"), "--skipLibCheck")
    run(folder, process.execPath, "withPeer.js")
  }

  run(root, bin("publint"), "run", tarball, "--strict")
  run(root, bin("attw"), tarball, "--profile", "esm-only", "--format", "ascii")
  console.log("\nThe package works as published.")
} finally {
  rmSync(folder, { recursive: true, force: true })
}
