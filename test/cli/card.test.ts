import { describe, expect, it } from "vitest"
import { complaint, control, escapes, shell, utf16 } from "./shell.ts"

const { desk, file, troupe } = shell()

const foreign = {
  name: "天气",
  description: `Forecasts${escapes}`,
  url: "http://weather.example/a2a",
  skills: [{ id: "today" }]
}
const saved = JSON.stringify(foreign, null, 2).replaceAll("\n", "\r\n")

describe.concurrent("troupe card", () => {
  it("shows a served agent with its skills", async () => {
    const { code, stdout } = await troupe("card", (await desk()).address)

    expect(code).toBe(0)
    expect(stdout).toContain("Front desk 2.1.0 (desk)\nAnswers visitors\n")
    expect(stdout).toContain("  echo(text: string)\n    Says it back\n")
    expect(stdout).toContain("No problems found")
  })

  it("says what is wrong with a card, whose text cannot command the terminal", async () => {
    const { stdout } = await troupe("card", await file("card.json", `\ufeff${saved}\r\n\r\n`))

    expect(stdout).toMatch(/unencrypted.*\n.*not stream.*\n.*extension.*\n.*"today" has no description.*\n.*tool name/)
    expect(stdout).not.toMatch(control)
  })

  it("reads UTF-16, and prints JSON that loses nothing", async () => {
    const { stdout } = await troupe("card", await file("card.json", utf16(saved)), "--json")

    expect(JSON.parse(stdout).card).toMatchObject({ name: "天气", description: foreign.description })
    expect(JSON.parse(stdout).problems).toHaveLength(5)
    expect(stdout).not.toMatch(control)
  })

  it("names a damaged file", async () => {
    const path = await file("cut.json", saved.slice(0, 40))

    expect(complaint(await troupe("card", path))).toMatch(/cut\.json.*not JSON.*holds its card as JSON/)
  })

  it("says that an agent is down", async () => {
    const { address, stop } = await desk()
    await stop()

    expect(complaint(await troupe("card", address))).toContain("check that it is running")
  })

  it.each([
    ["localhost:50055", "write it as a2a://host:port"],
    ["no-such-card.json", '"no-such-card.json": no such file or folder; give a card file that you can read'],
    ["src", '"src": it is a folder; give a card file that you can read'],
    ["package.json/card.json", "a part of its path is not a folder; give a card file"]
  ])("says how to mend %s", async (source, mend) => {
    expect(complaint(await troupe("card", source))).toContain(mend)
  })
})
