/** Bundles the React page in memory, so that the example needs no build step. */
import { readFile } from "node:fs/promises"
import { fileURLToPath } from "node:url"
import { Layer } from "effect"
import { HttpRouter, HttpServerResponse } from "effect/http"
import { build } from "esbuild"

const headers = { "cache-control": "no-cache", "content-security-policy": "default-src 'self'; img-src data:" }

const route = (path: `/${string}`, type: string, text = ""): Layer.Layer<never, never, HttpRouter.HttpRouter> =>
  HttpRouter.add("GET", path, HttpServerResponse.text(text, { headers, contentType: `text/${type}; charset=utf-8` }))

/** The routes of the page, its script and its styles. */
export const pageRoutes = async (): Promise<Layer.Layer<never, never, HttpRouter.HttpRouter>> => {
  const folder = fileURLToPath(new URL("page", import.meta.url))
  const { outputFiles } = await build({
    entryPoints: [`${folder}/main.tsx`],
    bundle: true,
    minify: true,
    jsx: "automatic",
    write: false
  })
  return Layer.mergeAll(
    route("/", "html", await readFile(`${folder}/index.html`, "utf8")),
    route("/style.css", "css", await readFile(`${folder}/style.css`, "utf8")),
    route("/main.js", "javascript", outputFiles[0]?.text)
  )
}
