// A stdio server with no SDK, which can break rules that the SDKs keep. Its argument is a JSON file, read anew for each
// request: { tools, page, noise }. It notes each request in the file "<argument>.log". A call's arguments say what it
// does: { result } gives that result, { notify } announces a changed list, and { die } exits.
import { appendFileSync, readFileSync } from "node:fs"
import { createInterface } from "node:readline"

const file = process.argv[2]
const read = () => JSON.parse(readFileSync(file, "utf8"))
const send = (message) => {
  const { noise = "", extra } = read()
  process.stdout.write(`${noise}${JSON.stringify({ ...message, ...extra, jsonrpc: "2.0" })}\n${noise}`)
}

if (read().broken) {
  console.log("the licence has expired")
  process.exit(1)
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line)
  const { echo, page, tools } = read()
  appendFileSync(`${file}.log`, `${method}\n`)
  if (echo) console.log(line)
  if (method === "initialize") {
    const serverInfo = { name: "scripted", version: "1" }
    send({ id, result: { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo } })
  } else if (method === "tools/list") {
    send({ id, result: { tools, ...page } })
  } else if (method === "tools/call") {
    const { die, notify, result } = params.arguments
    if (die) process.exit(3)
    if (notify) send({ method: "notifications/tools/list_changed" })
    send({ id, result: result ?? { content: [{ type: "text", text: String(process.pid) }] } })
  }
}
