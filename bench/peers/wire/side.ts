/** One way to serve and call an agent. A call asks for some progress events and an echo, and gives what it got. */
export interface Side {
  readonly serve: () => Promise<number>
  readonly connect: (port: number) => Promise<(events: number, b: string) => Promise<{ events: number; text: unknown }>>
}
