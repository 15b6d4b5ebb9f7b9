import { expect, it } from "vitest"
import { escapeControls, oneLine } from "../../src/message/printable.ts"
import { escapedJson } from "../../src/cli/output.ts"

it("spells out escapes, controls and direction overrides, and keeps the rest", () => {
  expect(escapeControls("\x1b[2J\u009b\r\x00\x7f\u202e\u2066")).toBe("\\x1b[2J\\x9b\\x0d\\x00\\x7f\\u202e\\u2066")
  expect(escapeControls("中文\t👩‍💻\r\nשלום\n")).toBe("中文\t👩‍💻\nשלום\n")
})

it("makes one line of many", () => {
  expect(oneLine(" a\r\n\tb\u2028c\u0085 ")).toBe("a b c\\x85")
})

it("writes JSON that holds no control character and reads back the same", () => {
  const text = `${String.fromCharCode(...Array(256).keys())}\u202e\u2028`

  expect(escapedJson({ text })).not.toMatch(/[\p{Cc}\u202e\u2028]/u)
  expect(JSON.parse(escapedJson({ text }))).toEqual({ text })
})
