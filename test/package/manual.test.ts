import { readFileSync } from "node:fs"
import { expect, it } from "vitest"
import { launch, root } from "../examples/launch.ts"

const page = readFileSync(`${root}/docs/catalogs.md`, "utf8")
const programs = [...page.matchAll(/^```ts\n(.+?)^```\n\n```text\n(.+?)^```$/gms)]

it("shows the output of every program in the manual of catalogs", () => {
  expect(programs).toHaveLength(page.match(/^```ts$/gm)?.length ?? -1)
})

it.for(programs)(
  "prints what the manual says for its program %$",
  { timeout: 30_000 },
  async ([, code = "", stdout]) => {
    expect(await launch(["--input-type=module", "--eval", code]).ended).toMatchObject({ code: 0, stdout })
  }
)
