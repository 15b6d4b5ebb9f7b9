/** The host of a URL as sockets take it: an IPv6 address has no brackets. */
export const hostOf = (url: URL): string => url.hostname.replace(/^\[|\]$/g, "")

/** The port of an `http(s)://` or `a2a(s)://` URL, whether it is written or not. */
export const portOf = (url: URL): number => Number(url.port || (url.protocol.endsWith("s:") ? 443 : 80))
