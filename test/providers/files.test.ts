import { Effect } from "effect"
import { Agent, type Message } from "effect-troupe"
import { expect, it } from "vitest"
import { adapters, serve } from "./adapters.ts"

const files: Array<Message.Part> = [
  { type: "file", mediaType: "Image/JPG; q=1", base64: "AAAA" },
  { type: "file", mediaType: "image/png", url: "data:image/png;base64,BBBB" },
  { type: "file", mediaType: "application/ld+json", base64: btoa("[1815]") },
  { type: "file", mediaType: "image/png", url: "file:///a.png" },
  { type: "file", mediaType: "video/mp4", url: "data:video/mp4;base64,CCCC" }
]

it.each(adapters)("%s reads a file however it is written, and names one that it cannot send", async (_, adapt) => {
  const standIn = await serve([{ text: "Seen." }])
  await Effect.runPromise(Agent.run(Agent.make("scout", { model: adapt(standIn) }), files))

  const sent = JSON.stringify(standIn.requests[0]?.body)
  expect(standIn.rejections).toEqual([])
  expect(sent).toMatch(/image\/jpeg(;base64,|","data":")AAAA.*image\/png(;base64,|","data":")BBBB.*\[1815]/)
  expect(sent).toContain("[file: image/png, file:///a.png] (its content cannot be sent to this model)")
  expect(sent).toContain("[file: video/mp4] (its content cannot be sent to this model)")
})

it.each(adapters)("%s sends a PDF's URL and audio only if its API takes them", async (name, adapt) => {
  const standIn = await serve([{ text: "Seen." }])
  const parts: Array<Message.Part> = [
    { type: "file", mediaType: "application/pdf", base64: "AAAA" },
    { type: "file", mediaType: "application/pdf", url: "https://files.example/a.pdf" },
    { type: "file", mediaType: "audio/wav", base64: "BBBB" }
  ]
  await Effect.runPromise(Agent.run(Agent.make("scout", { model: adapt(standIn) }), parts))

  const sent = JSON.stringify(standIn.requests[0]?.body)
  expect(['AAAA"', '"https://files.example/a.pdf"', '"BBBB"'].map((text) => sent.includes(text))).toEqual([
    true,
    name === "OpenAI Responses" || name === "Anthropic",
    name === "OpenAI Chat"
  ])
})

const starting = (bytes: string) => btoa(bytes.padEnd(24, "\0"))

it.each(adapters)("%s sends a file as what its first bytes show it to be", async (_, adapt) => {
  const standIn = await serve([{ text: "Seen." }])
  const cases = [
    ["image/png", starting("\xff\xd8\xff\xe0"), "image/jpeg"],
    ["image/jpeg", starting("\x89PNG\r\n\x1a\n"), "image/png"],
    ["image/*", starting("GIF89a"), "image/gif"],
    ["application/octet-stream", starting("RIFF\n\0\0\0WEBP"), "image/webp"],
    ["image/png", starting("%PDF-1.7"), "application/pdf"]
  ] as const
  const parts = cases.map(([mediaType, base64]): Message.Part => ({ type: "file", mediaType, base64 }))
  await Effect.runPromise(Agent.run(Agent.make("scout", { model: adapt(standIn) }), parts))

  const sent = JSON.stringify(standIn.requests[0]?.body).replaceAll('","data":"', ";base64,")
  for (const [, base64, real] of cases) expect(sent).toContain(`${real};base64,${base64}`)
})

it.each(adapters)("%s does not send as an image bytes that are none", async (_, adapt) => {
  const standIn = await serve([{ text: "Seen." }])
  const base64 = btoa("<html>404 Not Found</html>")
  const parts: Array<Message.Part> = [
    { type: "file", mediaType: "image/png", filename: "a.png", base64 },
    { type: "file", mediaType: "image/png", url: `data:image/png;base64,${base64}` },
    { type: "file", mediaType: "text/plain", base64: btoa("GIF89a is a format.") }
  ]
  await Effect.runPromise(Agent.run(Agent.make("scout", { model: adapt(standIn) }), parts))

  const sent = JSON.stringify(standIn.requests[0]?.body)
  expect(sent).not.toContain(base64)
  expect(sent).toMatch(/a\.png.*cannot be sent.*GIF89a is a format/)
})
