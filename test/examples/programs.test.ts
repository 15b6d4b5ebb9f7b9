import { mkdtemp, rm, symlink, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { answer, launch, root } from "./launch.ts"
import { readmeExample } from "./readme.ts"

const reading = "  [File Agent] Reading package.json"

it.each([
  ["openai-chat", [reading]],
  ["openai-responses", [reading]],
  ["anthropic", [reading]],
  ["langchain", [reading]],
  ["team", ["  [Lead] Asking my team (trace demo-1)", reading]]
])("%s answers from the real package.json, says that its model is scripted and exits", async (name, progress) => {
  const { code, stderr, stdout } = await launch([`examples/${name}.ts`]).ended

  expect({ code, stderr }).toEqual({ code: 0, stderr: "" })
  expect(stdout.trimEnd().split("\n")).toEqual([expect.stringContaining("scripted stand-in"), ...progress, answer])
})

it("the README's example prints what the README says", async () => {
  const folder = await mkdtemp(join(tmpdir(), "readme-"))
  onTestFinished(() => rm(folder, { recursive: true }))
  await symlink(join(root, "node_modules"), join(folder, "node_modules"))
  await writeFile(join(folder, "example.mts"), readmeExample.code)

  expect(await launch([join(folder, "example.mts")]).ended).toEqual({
    code: 0,
    stdout: readmeExample.output,
    stderr: ""
  })
})
