/**
 * Text and files, on their way from a browser and to it.
 */
import * as Effect from "effect/Effect"
import { type Part, toText } from "../message/Message.ts"
import { badRequest, type Refusal } from "./protocol.ts"

type File = Extract<Part, { readonly type: "file" }>

const isMediaType = (text: string): boolean => /^[\w.+-]{1,100}\/[\w.+-]{1,100}(; ?[\w.+=-]{1,100}){0,4}$/.test(text)

/** A file that a user has attached. Browsers give no media type for an extension that they do not know. */
export const fileFrom = (base64: string, mediaType: string, filename?: string): Effect.Effect<Part, Refusal> => {
  if (mediaType !== "" && !isMediaType(mediaType)) return badRequest("A file's media type must look like image/png")
  if (base64 === "") return badRequest("A file is empty")
  if (base64.length % 4 !== 0 || /[^A-Za-z0-9+/]/.test(base64.replace(/==?$/, ""))) {
    return badRequest("A file's content is not valid base64")
  }
  const type = mediaType || "application/octet-stream"
  return Effect.succeed({ type: "file", mediaType: type, ...(filename && { filename }), base64 })
}

/** Takes only a data URL. Any other would be fetched by the model's provider, at the user's choice. */
export const fileFromUrl = (url: string, mediaType = "", filename?: string): Effect.Effect<Part, Refusal> => {
  const [head, ownType = ""] = /^data:([^,;]*)(?:;[^,;]*){0,4};base64,/i.exec(url) ?? []
  return head === undefined
    ? badRequest("A file must be sent in the message, as a base64 data URL; the server takes no links")
    : fileFrom(url.slice(head.length), mediaType || ownType, filename)
}

/** Providers refuse blank text. */
export const withoutBlanks = (parts: ReadonlyArray<Part>): ReadonlyArray<Part> =>
  parts.filter((part) => part.type !== "text" || part.text.trim() !== "")

/** A page may put this in a link, so a URL such as `javascript:` is left out. */
export const urlOf = ({ base64, mediaType, url }: File): string | undefined => {
  if (base64 !== undefined) return `data:${mediaType};base64,${base64}`
  return url !== undefined && /^https?:\/\//i.test(url) ? url : undefined
}

/** A call's result as the value that its tool returned. A file is only named here, since it is shown by itself. */
export const outputOf = (parts: ReadonlyArray<Part>): unknown => {
  const values = parts.map((part) => (part.type === "data" ? part.data : toText([part])))
  return values.length > 1 ? values : (values[0] ?? null)
}
