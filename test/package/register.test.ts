import { spawnSync } from "node:child_process"
import { cpSync, symlinkSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { bin, inEmptyFolder, root } from "../../scripts/project.ts"

const compile = (cwd: string, ...args: Array<string>) => {
  const { status, stdout } = spawnSync(bin("tsc"), args, { cwd, encoding: "utf8" })
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" })
}

it("gives `context` the type that a program registers, through the published declarations", { timeout: 120_000 }, () =>
  inEmptyFolder((folder) => {
    const program = join(folder, "program")
    const installed = join(program, "node_modules/effect-troupe")
    compile(root, "-p", "tsconfig.build.json", "--emitDeclarationOnly", "--outDir", join(installed, "dist"))
    cpSync(join(root, "package.json"), join(installed, "package.json"))
    symlinkSync(join(root, "node_modules"), join(folder, "node_modules"))

    const compilerOptions = { module: "NodeNext", strict: true, skipLibCheck: true, noEmit: true, types: ["node"] }
    cpSync(join(root, "test/package/register"), program, { recursive: true })
    writeFileSync(join(program, "package.json"), JSON.stringify({ type: "module" }))
    writeFileSync(join(program, "tsconfig.json"), JSON.stringify({ compilerOptions }))
    compile(program, "--declaration")
  })
)
