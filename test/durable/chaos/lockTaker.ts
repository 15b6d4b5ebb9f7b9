/** Takes SQLite's write lock again and again, at times that its seed decides, and prints "locked" each time. */
import { setTimeout as sleep } from "node:timers/promises"
import Database from "libsql"
import { diceOf } from "./dice.ts"

const [filename = "", seed = ""] = process.argv.slice(2)
const dice = diceOf(seed)
const db = new Database(filename, { timeout: 30_000 })

while (true) {
  await sleep(dice.between(20, 400))
  db.exec("begin immediate")
  console.log("locked")
  await sleep(dice.between(1, 300))
  db.exec("commit")
}
