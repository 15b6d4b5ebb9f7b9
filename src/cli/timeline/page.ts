/**
 * The timeline as one HTML file. The markup is constant: all of a run's text is in one JSON block, which the script shows
 * as text nodes. The policy admits that script and that style by their hashes, and nothing else.
 */
import { createHash } from "node:crypto"
import type { Row } from "./rows.ts"
import { script } from "./script.ts"
import { style } from "./style.ts"

export interface Timeline {
  readonly title: string
  readonly notices: ReadonlyArray<string>
  readonly rows: ReadonlyArray<Row>
}

const hashOf = (source: string): string => `'sha256-${createHash("sha256").update(source).digest("base64")}'`

export const page = (timeline: Timeline): string => `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${hashOf(script)}; style-src ${hashOf(style)}; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Timeline</title>
<style>${style}</style>
</head>
<body>
<header>
  <h1 id="title"></h1>
  <dl id="summary"></dl>
  <button id="next" aria-keyshortcuts="n">Next problem</button>
  <button id="zoom" aria-keyshortcuts="z" aria-pressed="false">Zoom to call</button>
</header>
<div id="notices" role="status"><noscript><p>The timeline needs JavaScript.</p></noscript></div>
<main>
  <div id="chart">
    <div id="axis" class="line" aria-hidden="true"><span>Call</span><span class="time">Time</span><div id="ticks" class="track"></div></div>
    <div id="tree" role="tree" aria-label="Calls" tabindex="0"><div id="rows" role="none"></div></div>
  </div>
  <section id="details" aria-label="Details" tabindex="0"></section>
</main>
<footer>
  <span class="legend">
    <span class="agent"><i></i>agent</span><span class="model"><i></i>model</span><span class="tool"><i></i>tool</span>
    <span class="failed"><i></i>failed</span><span><i class="retry"></i>retry</span><span><i class="wait"></i>waited for a person</span>
  </span>
  <span><kbd>↑ ↓</kbd> move <kbd>← →</kbd> fold <kbd>Enter</kbd> details <kbd>Esc</kbd> back <kbd>n</kbd> next problem <kbd>z</kbd> zoom</span>
</footer>
<script id="data" type="application/json">${JSON.stringify(timeline).replaceAll("<", "\\u003c")}</script>
<script type="module">${script}</script>
</body>
</html>
`
