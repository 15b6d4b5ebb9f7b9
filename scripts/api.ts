// Compares the public declarations with the committed listing, or with `--write` rewrites the listing.
// It also checks the hand-kept list of types that are public without being exported, which `--write` leaves alone.
import { execFileSync, spawnSync } from "node:child_process"
import { readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { listingOf } from "./api/listing.ts"
import { unexportedFaults } from "./api/unexported.ts"
import { bin, inEmptyFolder, report, root, withCompiler } from "./project.ts"

const listing = "api/listing.txt"
const allowed = "api/unexported.txt"

const { text, undocumented, unexported } = inEmptyFolder((folder) => {
  const args = ["-p", "tsconfig.build.json", "--emitDeclarationOnly", "--outDir", join(folder, "dist")]
  execFileSync(bin("tsc"), args, { cwd: root, stdio: "inherit" })
  return withCompiler(folder, (project) => listingOf(project, folder))
})

if (process.argv.includes("--write")) writeFileSync(join(root, listing), text)

const diff = spawnSync("diff", ["-u", listing, "-"], { cwd: root, input: text, stdio: ["pipe", "inherit", "inherit"] })

report(
  [
    ...undocumented.map((name) => `${name} is public, and has no doc comment.`),
    ...unexportedFaults(unexported, allowed, readFileSync(join(root, allowed), "utf8")),
    ...(diff.status === 0 ? [] : [`The API differs from ${listing}. If that is meant, run \`npm run api\`.`])
  ],
  `${listing} matches the API, every export has a doc comment, and ${allowed} is up to date.`
)
