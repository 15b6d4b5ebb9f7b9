import { expect, it } from "vitest"
import { launch } from "../launch.ts"

it.each([
  ["modules.ts", "[ 'service' ] service\n"],
  ["modules.js", "[ 'service' ] service\n"],
  ["installation.ts", "[ 'service', 'status-view' ]\n"],
  ["installation.js", "[ 'service', 'status-view' ]\n"]
])("runs %s as a program of its own", async (file, stdout) => {
  const { ended } = await launch(`test/support/programs/${file}`)

  expect(await ended).toEqual({ code: 0, stdout, stderr: "" })
})
