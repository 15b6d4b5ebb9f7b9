/** Draws a message. Only the parts named here reach the screen, so a customer never sees a raw call or its error. */
import type { ReactNode } from "react"
import { dollars, type Order } from "../order.ts"
import { isOpen, type Part, type Refund, type SupportMessage } from "./parts.ts"

/** Absent for all but the last message, since a later message declines the approvals before it. */
type Decide = ((id: string, approved: boolean) => void) | undefined

const Orders = ({ orders }: { readonly orders: ReadonlyArray<Order> }): ReactNode => (
  <ul className="card" aria-label="Your orders">
    {orders.map(({ cents, item, number, status }) => (
      <li key={number} className="row">
        <div>
          {item} <small>Order {number}</small>
        </div>
        <div>
          {dollars(cents)} <small>{status}</small>
        </div>
      </li>
    ))}
  </ul>
)

const outcomeOf = (refund: Refund): string => {
  if (refund.state === "output-available") return refund.output ? "Refunded" : "Already refunded"
  if (!refund.approval?.approved) return "Declined"
  return refund.state === "output-error" ? "Not confirmed" : "Approved"
}

const Approval = ({ decide, part }: { readonly decide: Decide; readonly part: Refund }): ReactNode => {
  const { approval, input } = part
  if (approval === undefined || input?.cents === undefined) return null
  const isAsking = decide !== undefined && isOpen(part)
  return (
    <section className={isAsking ? "card open" : "card"} aria-label={`Refund for ${input.item}`}>
      <h2>
        Refund{" "}
        <span className={approval.approved ? "badge approved" : "badge"}>
          {isAsking ? "Needs your approval" : outcomeOf(part)}
        </span>
      </h2>
      <div className="row">
        <div>
          {input.item} <small>Order {input.number}</small>
        </div>
        <div>
          {dollars(input.cents)} <small>to your card</small>
        </div>
      </div>
      {isAsking && (
        <div className="actions">
          <button className="primary" onClick={() => decide(approval.id, true)}>
            Approve
          </button>
          <button onClick={() => decide(approval.id, false)}>Decline</button>
        </div>
      )}
    </section>
  )
}

const draw = (part: Part, key: number, decide: Decide): ReactNode => {
  switch (part.type) {
    case "text":
      return part.text.trim() === "" ? null : (
        <p key={key} className="bubble">
          {part.text}
        </p>
      )
    case "tool-list_orders":
      return part.state === "output-available" ? <Orders key={key} orders={part.output} /> : null
    case "tool-pay_back":
      return <Approval key={key} part={part} decide={decide} />
    case "data-stopped":
      return <small key={key}>You stopped this answer.</small>
    case "data-error":
      return decide ? null : <small key={key}>We could not answer this.</small>
    default:
      return null
  }
}

export const Message = ({
  decide,
  message
}: {
  readonly decide: Decide
  readonly message: SupportMessage
}): ReactNode => {
  const parts = message.parts.map((part, at) => draw(part, at, decide))
  if (!parts.some(Boolean)) return null
  return (
    <article className={message.role}>
      <span className="unseen">{message.role === "user" ? "You said:" : "Support said:"}</span>
      {parts}
    </article>
  )
}
