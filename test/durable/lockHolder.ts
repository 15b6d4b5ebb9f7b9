/** Runs the SQL that it is given and prints "locked". It keeps the locks that it took until its input ends. */
import { once } from "node:events"
import Database from "libsql"

const [filename = "", sql = ""] = process.argv.slice(2)
const db = new Database(filename, { timeout: 10_000 })
db.exec(sql)
console.log("locked")
await once(process.stdin.resume(), "end")
db.close()
