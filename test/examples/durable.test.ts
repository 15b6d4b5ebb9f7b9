import { expect, it } from "vitest"
import { runCode } from "./inProcess.ts"
import { programsOf } from "./readme.ts"

it.for(programsOf("docs/durable.md"))("docs/durable.md shows what its program %$ prints", async ({ code, output }) => {
  expect(await runCode(code)).toEqual({ code: 0, stdout: output, stderr: "" })
})
