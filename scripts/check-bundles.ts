// Bundles each program of test/bundles into one minified file, as ESM and as CommonJS, and runs it outside the checkout.
// Those in `alone` are bundled where no optional peer is installed. A program is a module whose default export asserts.
import assert from "node:assert/strict"
import { execFile, execFileSync } from "node:child_process"
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, symlinkSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { build, type Format } from "esbuild"
import { startStandIn } from "../test/stand-ins/index.ts"
import { bin, entryPoints, manifestOf, report, root } from "./project.ts"

const programs = join(root, "test/bundles")
const programsIn = (group: string): Array<string> =>
  readdirSync(join(programs, group)).map((file) => `${group}/${file}`)
const [alone, withPeers] = [programsIn("alone"), programsIn("withPeers")]

const sources = [...alone, ...withPeers].map((program) => readFileSync(join(programs, program), "utf8")).join("\n")
const faults = entryPoints
  .filter(({ name }) => !sources.includes(` from "${name}"`))
  .map(({ name }) => `No program in test/bundles imports ${name}. Add one.`)

const folder = mkdtempSync(join(realpathSync(tmpdir()), "effect-troupe-"))
const project = join(folder, "project")
const installed = join(project, "node_modules/effect-troupe")

const install = (into: string, packages: ReadonlyArray<string>): void => {
  for (const name of packages) {
    mkdirSync(dirname(join(into, "node_modules", name)), { recursive: true })
    symlinkSync(join(root, "node_modules", name), join(into, "node_modules", name))
  }
}

const standIn = await startStandIn({
  script: ({ results: [result], tools: [tool] }) =>
    result ? { text: `It said ${result.text}` } : { calls: [{ name: tool?.name ?? "", arguments: {} }] }
})

/** Gives what the bundle prints. It runs in a new folder, with only `beside` installed and only these variables set. */
const bundleAndRun = async (contents: string, format: Format, args: Array<string>, beside: Array<string> = []) => {
  const cwd = mkdtempSync(join(folder, "deployed-"))
  const outfile = join(cwd, format === "esm" ? "main.mjs" : "main.cjs")
  const { warnings } = await build({
    stdin: { contents, resolveDir: project },
    outfile,
    format,
    bundle: true,
    minify: true,
    platform: "node",
    external: ["libsql"],
    logLevel: "silent"
  })
  assert.deepEqual(warnings, [])
  install(cwd, beside)
  const env = {
    HOME: cwd,
    OPENAI_BASE_URL: standIn.openaiUrl,
    OPENAI_API_KEY: standIn.apiKey,
    ANTHROPIC_BASE_URL: standIn.anthropicUrl,
    ANTHROPIC_API_KEY: standIn.apiKey,
    ANTHROPIC_CONFIG_DIR: cwd
  }
  return (await promisify(execFile)(process.execPath, [outfile, ...args], { cwd, env, timeout: 60_000 })).stdout
}

const check = async (name: string, expected: string, run: (format: Format) => Promise<string>): Promise<void> => {
  for (const format of ["esm", "cjs"] as const) {
    // Node quotes the line that threw, which here is most of the bundle.
    const printed = await run(format).catch((error) => String(error).replace(/^.{1000,}\n/gm, ""))
    if (printed !== expected) faults.push(`${name}, as ${format}: ${printed || "it did not reach its end"}`)
  }
}

const checkProgram = (program: string): Promise<void> => {
  const contents = `import main from "./${program}"; main().then(() => console.log("done"))`
  const beside = ["withPeers/durable.ts", "withPeers/ui.ts"].includes(program) ? ["libsql"] : []
  return check(program, "done\n", (format) => bundleAndRun(contents, format, [], beside))
}

try {
  const { dependencies, devDependencies, version } = manifestOf(".")
  const emit = ["--noCheck", "--declaration", "false", "--declarationMap", "false", "--outDir", join(installed, "dist")]
  execFileSync(bin("tsc"), ["-p", "tsconfig.build.json", ...emit], { cwd: root, stdio: "inherit" })
  cpSync(join(root, "package.json"), join(installed, "package.json"))
  cpSync(programs, project, { recursive: true })

  install(project, ["effect", ...Object.keys(dependencies)])
  for (const program of alone) await checkProgram(program)
  const command = `require(${JSON.stringify(join(installed, "dist/cli/main.js"))})`
  await check("troupe", `troupe v${version}\n`, (format) => bundleAndRun(command, format, ["--version"]))

  install(
    project,
    Object.keys(devDependencies).filter((name) => name !== "effect")
  )
  for (const program of withPeers) await checkProgram(program)
} finally {
  await standIn.close()
  rmSync(folder, { recursive: true, force: true })
}

report(faults, "Every entry point works in a bundle.")
