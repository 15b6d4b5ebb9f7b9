import { Effect } from "effect"
import { Toolbox } from "effect-troupe"
import { Mcp } from "effect-troupe/mcp"
import { expect, it } from "vitest"
import { run, scripted } from "./scripted.ts"

const partsOf = (content: unknown, structuredContent?: unknown) =>
  Mcp.connect("peer", scripted().target).pipe(
    Effect.flatMap((module) => Toolbox.make([module])),
    Effect.flatMap((toolbox) =>
      toolbox.callParts("peer_act", JSON.stringify({ result: { content, structuredContent } }))
    ),
    run
  )

const text = (text: string) => ({ type: "text", text })
const data = (data: unknown) => ({ type: "data", data })
const png = Buffer.from(`\x89PNG\r\n\x1a\n${"pixels".repeat(20)}`, "latin1").toString("base64")
const bytes = Buffer.from(Array.from({ length: 6000 }, (_, at) => (at * 7) % 256)).toString("base64")
const image = { type: "image", mimeType: "image/png", data: png }
const file = (mediaType: string, base64: string) => ({ type: "file", mediaType, base64 })
const picture = file("image/png", png)
const note = "[file: image/png]"

it.each([
  ["wraps the text", [text('a "b"\nc')], { content: 'a "b"\nc' }],
  ["wraps an empty text", [text("")], { content: "" }],
  ["wraps a number", [text("5")], { result: 5 }],
  ["wraps the JSON of the text", [text('[\n  { "a": 1 }\n]')], { result: [{ a: 1 }] }],
  ["lists the blocks' values", [text('{"a": 1}'), text('{"a": 2}')], { result: [{ a: 1 }, { a: 2 }] }],
  ["copies the blocks", [text("one")], { result: [{ ...text("one"), annotations: null }] }],
  ["is in a sentence", [text("It is 18.5 degrees in Oslo.")], { city: "Oslo", degrees: 18.5 }],
  ["is in a fence", [text('Found:\n```json\n{"say":"a\\nb","ok":true}\n```')], { say: "a\nb", ok: true }],
  ["is null", [text("one")], null]
])("gives only the content where the structured content %s", async (_, content, structured) => {
  expect(await partsOf(content, structured)).toEqual(content)
})

it.each([
  ["its JSON", [text('{ "b": 2, "a": 1 }')], { a: 1, b: 2 }],
  ["one of its fields", [text("The whole page")], { body: "The whole page", size: 14 }],
  ["absent", undefined, { a: 1 }]
])("gives only the structured content where the text is %s", async (_, content, structured) => {
  expect(await partsOf(content, structured)).toEqual([data(structured)])
})

it.each([
  ["Found 2 rows", { rows: ["ann", "bob"] }],
  ["Made 1 order", { id: 1 }],
  ["It is 18 in Oslo", { city: "Oslo", wind: 8 }],
  ["Done", { rows: [] }]
])("gives both where the text %j lacks some of the data", async (summary, structured) => {
  expect(await partsOf([text(summary)], structured)).toEqual([text(summary), data(structured)])
})

it.each([
  ["a copy of its block", [image], { content: [image] }, [picture]],
  ["a bare copy", [image], { shot: png, width: 3 }, [picture, data({ shot: note, width: 3 })]],
  ["mirrored as text", [text(JSON.stringify({ shot: png }))], { shot: png }, [picture, data({ shot: note })]],
  ["repeated in a sentence", [image, text(`See ${png}`)], undefined, [picture, text(`See ${note}`)]],
  ["a whole text", [text(png)], undefined, [picture, text(note)]],
  ["only in a text of JSON", [text(`{"shot": "${png}"}`)], undefined, [picture, text(`{"shot": "${note}"}`)]],
  ["a data URL", [], { shot: `data:image/png;base64,${png}` }, [picture, data({ shot: note })]],
  [
    "a link to a data URL",
    [{ type: "resource_link", name: "a", uri: `data:image/png;base64,${png}` }],
    null,
    [picture]
  ],
  ["of a type that MCP lacks", [{ ...image, type: "blob" }], undefined, [picture]],
  [
    "only in the structured content",
    [],
    { clips: [{ type: "audio", mimeType: "audio/wav", data: "BAUG" }] },
    [file("audio/wav", "BAUG"), data({ clips: [{ type: "audio", mimeType: "audio/wav", data: "[file: audio/wav]" }] })]
  ],
  [
    "long and unnamed",
    [],
    { dump: bytes },
    [file("application/octet-stream", bytes), data({ dump: "[file: application/octet-stream]" })]
  ]
])("gives a file once, and never as text, where it is %s", async (_, content, structured, parts) => {
  expect(await partsOf(content, structured)).toEqual(parts)
})

it("leaves alone what only looks like base64", async () => {
  const structured = { cursor: bytes.slice(0, 400), genome: "ACGT".repeat(2000), mimeType: "text/plain", data: "test" }
  expect(await partsOf([], structured)).toEqual([data(structured)])
})

it("keeps the rest of a result that has an unknown or malformed block", async () => {
  const odd = [{ type: "chart", points: [1] }, { type: "text" }]
  expect(await partsOf([{ ...text("one"), annotations: null }, ...odd, null])).toEqual([text("one"), ...odd.map(data)])
})
