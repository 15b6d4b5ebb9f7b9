const loopbackNames = new Set(["localhost", "127.0.0.1", "[::1]"])

/**
 * Where to go when a card or a redirect from `home` names `named`. Another spelling of loopback, with the same scheme
 * and port, becomes the spelling of `home`: the credentials then apply, and still reach only their own origin.
 */
export const seenFrom = (home: URL, named: URL): URL => {
  if (!loopbackNames.has(home.hostname) || !loopbackNames.has(named.hostname)) return named
  const respelt = new URL(named)
  respelt.hostname = home.hostname
  return respelt.origin === home.origin ? respelt : named
}
