import { readFileSync } from "node:fs"
import { root } from "../bundle.ts"

const { description, name, version } = JSON.parse(readFileSync(`${root}/package.json`, "utf8"))

/** What the scripted model says once it has been given the real package.json. */
export const answer = `Answer: This is ${name} ${version}: ${description}.`
