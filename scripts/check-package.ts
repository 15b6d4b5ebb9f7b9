// Packs the package, installs it with only `effect` beside it, and uses it there as its users would.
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
  const effect = `effect@${JSON.parse(readFileSync(join(root, "node_modules/effect/package.json"), "utf8")).version}`

  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }))
  run(folder, "npm", "install", "--prefer-offline", "--no-audit", "--no-fund", tarball, effect)

  cpSync(join(root, "test/package/consumer"), folder, { recursive: true })
  writeFileSync(join(folder, "readme.ts"), readmeExample.code)
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }))
  run(folder, bin("tsc"))
  run(folder, process.execPath, "consumer.js")
  const printed = execFileSync(process.execPath, ["readme.js"], { cwd: folder, encoding: "utf8", timeout: 30_000 })
  assert.equal(printed, readmeExample.output)

  run(root, bin("publint"), "run", tarball, "--strict")
  run(root, bin("attw"), tarball, "--profile", "esm-only", "--format", "ascii")
  console.log("\nThe package works as published.")
} finally {
  rmSync(folder, { recursive: true, force: true })
}
