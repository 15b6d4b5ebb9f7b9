// A support chat in the browser: npx tsx examples/chat.ts [--model openai:<id> | anthropic:<id>] [--port 3000] [--db chat.db]
// Open the URL that it prints, and ask for a refund. Reload the page or kill the server at any moment: the chat goes on.
import { parseArgs } from "node:util"
import { readModelChoice } from "./shared/modelChoice.ts"
import { fail, show } from "./shared/terminal.ts"

const isMissing = (name: string): boolean => {
  try {
    import.meta.resolve(name)
    return false
  } catch {
    return true
  }
}

const main = async (): Promise<void> => {
  const { db, model, port } = parseArgs({
    options: {
      model: { type: "string" },
      port: { type: "string", default: "3000" },
      db: { type: "string", default: "chat.db" }
    }
  }).values
  if (!/^\d+$/.test(port) || Number(port) > 65_535) throw new Error(`--port takes 0 to 65535, not "${port}"`)
  const choice = model === undefined ? undefined : readModelChoice(model)

  // effect-troupe itself depends on none of these.
  const needed = ["react", "react-dom", "ai", "@ai-sdk/react", "esbuild", "@effect/sql-libsql"]
  if (choice !== undefined) needed.push(choice.provider === "openai" ? "openai" : "@anthropic-ai/sdk")
  const missing = needed.filter(isMissing)
  if (missing.length > 0) throw new Error(`this example needs more packages: npm install -D ${missing.join(" ")}`)

  const { chooseModel } = await import("./chat/models.ts")
  const { serve } = await import("./chat/server.ts")
  const { close, url } = await serve({ db, model: await chooseModel(choice), port: Number(port) })
  for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => void close())
  show(`Model: ${model ?? "scripted, not a live model. The agents, the databases and the server are real."}`)
  show(`Chats are kept in ${db}, and orders in ${db}.shop. Delete ${db}* to start afresh.`)
  show(`Open ${url}`)
}

await main().catch(fail)
