// The browsers, in a process of their own. For each thread that it is sent, it posts a message and reads the answer.
// It sends back the delays of the deltas as they come, and `null` at the end of a stream.
import assert from "node:assert/strict"
import { randomUUID } from "node:crypto"
import { request } from "node:http"
import { createInterface } from "node:readline"
import { delaysIn } from "./stamps.ts"

const [url = ""] = process.argv.slice(2)

process.on("message", (id: string) => {
  const messages = [{ id: randomUUID(), role: "user", parts: [{ type: "text", text: id }] }]
  request(url, { method: "POST", headers: { "content-type": "application/json" } }, (response) => {
    assert.equal(response.statusCode, 200)
    createInterface(response)
      .on("line", (line) => line.includes("text-delta") && process.send?.(delaysIn(line)))
      .on("close", () => process.send?.(null))
  }).end(JSON.stringify({ id, messages, trigger: "submit-message" }))
})
process.on("disconnect", () => process.exit())
