import { readFileSync } from "node:fs"
import { describe, expect, it } from "vitest"
import { complaint, escapes, shell } from "./shell.ts"

const { start, troupe } = shell()

describe.concurrent("troupe", () => {
  it.each([[["--help"]], [[]]])("lists its eight commands when given %j", async (args) => {
    const { code, stdout } = await troupe(...args)

    expect(code).toBe(0)
    expect(stdout).toMatch(/card .*\n +tools .*\n +call .*\n +run .*\n +serve .*\n +mcp .*\n +timeline .*\n +runs /)
  })

  it("prints the package's version", async () => {
    expect((await troupe("--version")).stdout).toContain(JSON.parse(readFileSync("package.json", "utf8")).version)
  })

  it("prints completions that know its flags", async () => {
    expect((await troupe("--completions", "bash")).stdout).toContain("--token-budget")
  })

  it.each([
    [["cards"], 'There is no command "cards" (did you mean card?); see troupe --help'],
    [["card", "x", "--heder", "A: b"], "There is no flag --heder (did you mean --header?); see troupe card --help"],
    [["--json", "card", "x"], "Flags such as --json go after the command; see troupe card --help"],
    [["call", "x"], "Missing required argument: skill; see troupe call --help"],
    [["tools", "x", "--format", `xml${escapes}`], "anthropic"],
    [["tools"], "see troupe tools --help"]
  ])("answers %j with one line", async (args, line) => {
    expect(complaint(await troupe(...args))).toContain(line)
  })

  it("is quiet when its reader has gone", async () => {
    const { child, ended } = await start("--completions", "zsh")
    child.stdout.destroy()

    expect(await ended).toMatchObject({ code: 0, stderr: "" })
  })
})
