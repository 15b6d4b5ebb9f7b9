/** The demo's accounts, which the server and the page both know. */
export const tenants = [
  { id: "acme", name: "Acme" },
  { id: "globex", name: "Globex" }
] as const
