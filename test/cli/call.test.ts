import { describe, expect, it, vi } from "vitest"
import { complaint, control, escapes, shell, utf16 } from "./shell.ts"

const { desk, start, troupe } = shell()

describe.concurrent("troupe call", () => {
  it("prints progress on stderr and, in a pipe, the exact result on stdout", async () => {
    const text = `你好\n${escapes}`
    const { code, stderr, stdout } = await troupe("call", (await desk()).address, "echo", JSON.stringify({ text }))

    expect({ code, stdout }).toEqual({ code: 0, stdout: `${text}\n` })
    expect(stderr).toContain("clearing my throat")
    expect(stderr).not.toMatch(control)
  })

  it("reads UTF-16 from stdin, sends its headers, and prints JSON", async () => {
    const { address } = await desk({ token: "a:b" })
    const { child, ended } = await start("call", address, "echo", "-", "--json", "-H", "Authorization: Bearer a:b")
    child.stdin.end(utf16('{\r\n"text": "café"\r\n}\r\n\r\n'))

    expect(JSON.parse((await ended).stdout)).toEqual({ text: "café", parts: [{ type: "text", text: "café" }] })
  })

  it("cancels the remote task at Ctrl-C, before it exits with 130", async () => {
    const { address, seen } = await desk()
    const { child, ended } = await start("call", address, "wait")
    await vi.waitUntil(() => seen.includes("started"), 20_000)
    child.kill("SIGINT")

    expect(await ended).toMatchObject({ code: 130, stdout: "" })
    expect(seen).toEqual(["started", "cancelled"])
  })

  it("gives up at --timeout, and says how to wait longer", async () => {
    const { code, stderr } = await troupe("call", (await desk()).address, "wait", "--timeout", "300ms")

    expect(code).toBe(1)
    expect(stderr).toMatch(/\ntroupe: .*timed out.*raise --timeout\n$/)
  })

  it.each([
    [["ecco"], 'has no skill "ecco"; use one of: echo, fail, wait'],
    [["echo", "{text: hi}"], "it is not JSON"],
    [["echo"], "(text: is required but missing); troupe card shows what it takes"],
    [["echo", "[]"], "write one JSON object"],
    [["wait", "--timeout", "soon"], '--timeout takes a time above zero, such as 30, 30s or 5m, not "soon"'],
    [["wait", "-H", "X-Team: a", "-H", "x-team: b"], "--header number 2 repeats the name of an earlier one"]
  ])("answers %j with one line", async (args, line) => {
    expect(complaint(await troupe("call", (await desk()).address, ...args))).toContain(line)
  })

  it("never repeats a malformed header, which may be a secret", async () => {
    const line = complaint(await troupe("call", (await desk()).address, "echo", "--header", "Bearer hunter2"))

    expect(line).toContain('write it as "Name: value"')
    expect(line).not.toContain("hunter2")
  })

  it.each([
    ["fail", "", /out of ink/],
    ["wait", "secret", /not authorized.*--header/]
  ])("ends with why %s failed", async (skill, token, why) => {
    const ended = await troupe("call", (await desk({ token })).address, skill)

    expect(complaint({ ...ended, stderr: ended.stderr.slice(ended.stderr.lastIndexOf("troupe: ")) })).toMatch(why)
  })
})
