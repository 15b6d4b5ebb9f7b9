/** The page: who is signed in, and which chat is theirs. */
import type { ReactNode } from "react"
import { createRoot } from "react-dom/client"
import { tenants } from "../tenants.ts"
import { Chat } from "./Chat.tsx"
import { useStored } from "./useStored.ts"

const newChats = Object.fromEntries(tenants.map(({ id }) => [id, crypto.randomUUID()]))

const App = (): ReactNode => {
  const [tenant, setTenant] = useStored<string>("tenant", tenants[0].id, { shared: true })
  const [chats, setChats] = useStored("chats", newChats, { shared: true })
  const id = chats[tenant] ?? "first"
  return (
    <>
      <header>
        <span className="logo" aria-hidden>
          T
        </span>
        <h1>
          Support <small>Troupe Supplies</small>
        </h1>
        <select aria-label="Signed in as" value={tenant} onChange={(event) => setTenant(event.target.value)}>
          {tenants.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
        </select>
        <button onClick={() => setChats({ ...chats, [tenant]: crypto.randomUUID() })}>New chat</button>
      </header>
      <Chat key={`${tenant}/${id}`} tenant={tenant} id={id} />
    </>
  )
}

createRoot(document.getElementById("app")!).render(<App />)
