import { once } from "node:events"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { text } from "node:stream/consumers"
import { onTestFinished } from "vitest"

type Attributes = Array<{ key: string; value: Record<string, unknown> }>

interface Span {
  name: string
  kind: number
  traceId: string
  spanId: string
  parentSpanId?: string
  attributes: Attributes
}

interface Point {
  attributes: Attributes
  count: number | string
  sum: number
  explicitBounds: Array<number>
  bucketCounts: Array<number | string>
}

interface Export {
  resourceSpans?: Array<{ resource: { attributes: Attributes }; scopeSpans: Array<{ spans: Array<Span> }> }>
  resourceMetrics?: Array<{
    scopeMetrics: Array<{ metrics: Array<{ name: string; unit: string; histogram?: { dataPoints: Array<Point> } }> }>
  }>
}

const flat = (attributes: Attributes) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, Object.values(value)[0]]))

/** A collector for OTLP over HTTP with JSON, on a loopback port, for the length of a test. */
export const receive = async () => {
  const received: Array<Export> = []
  const server = createServer((request, response) => {
    void text(request).then((body) => {
      received.push(JSON.parse(body))
      response.setHeader("content-type", "application/json").end("{}")
    })
  })
  await once(server.listen(0, "127.0.0.1"), "listening")
  onTestFinished(() => server.close().closeAllConnections())
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    spans: () =>
      received
        .flatMap(({ resourceSpans = [] }) => resourceSpans)
        .flatMap(({ resource, scopeSpans }) => {
          const service = String(flat(resource.attributes)["service.name"])
          return scopeSpans
            .flatMap(({ spans }) => spans)
            .map((span) => ({ ...span, service, attributes: flat(span.attributes) }))
        }),
    points: () =>
      received
        .flatMap(({ resourceMetrics = [] }) => resourceMetrics)
        .flatMap(({ scopeMetrics }) => scopeMetrics)
        .flatMap(({ metrics }) => metrics)
        .flatMap(({ histogram, name, unit }) =>
          (histogram?.dataPoints ?? []).map((point) => ({ ...point, name, unit, attributes: flat(point.attributes) }))
        )
  }
}
