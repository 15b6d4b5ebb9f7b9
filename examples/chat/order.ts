/** An order, as the tools give it and the page shows it. */
export interface Order {
  readonly number: string
  readonly item: string
  readonly cents: number
  readonly status: "delivered" | "on its way" | "refunded"
}

export const dollars = (cents: number): string =>
  (cents / 100).toLocaleString("en-US", { style: "currency", currency: "USD" })
