/** The page draws only the rows in view, so the script and the style must agree on this. */
export const rowHeight = 26

/** The page's style sheet. */
export const style: string = `
:root {
  color-scheme: light dark;
  --page: light-dark(#fff, #12151c);
  --panel: light-dark(#f7f8fa, #191d26);
  --rule: light-dark(#e3e6ec, #2a303d);
  --text: light-dark(#1b2130, #e5e9f0);
  --faint: light-dark(#5c6577, #9aa4b6);
  --chosen: light-dark(#e9edff, #232b47);
  --agent: light-dark(#5560dd, #8d97fa);
  --model: light-dark(#2d93cf, #5cb6ea);
  --tool: light-dark(#17977a, #41c4a3);
  --bad: light-dark(#c92a3d, #ff7b88);
  --warn: light-dark(#9a5b00, #f2b84b);
  --amber: #f0ad2e;
}
* { box-sizing: border-box; margin: 0 }
body { height: 100vh; display: flex; flex-direction: column; background: var(--page); color: var(--text);
  font: 13px/1.45 system-ui, "Liberation Sans", sans-serif; font-variant-numeric: tabular-nums }
:focus-visible { outline: 2px solid var(--agent); outline-offset: -2px }
.agent { --ink: var(--agent) } .model { --ink: var(--model) } .tool { --ink: var(--tool) }
.failed { --ink: var(--bad) } .cancelled { --ink: var(--faint) }

header, footer { display: flex; flex-wrap: wrap; align-items: center; gap: 6px 8px; padding: 10px 16px }
header { border-bottom: 1px solid var(--rule) }
h1 { font-size: 16px; margin-right: 20px; max-width: 100%; overflow: hidden; text-overflow: ellipsis; white-space: nowrap }
dl { display: flex; flex-wrap: wrap; gap: 6px 22px }
dt, h3, #axis, footer { color: var(--faint); font-size: 11px }
dd { font-weight: 600 }
#details dl { display: grid; grid-template-columns: repeat(3, auto) }
#summary { flex: 1 1 auto }
button { font: inherit; color: inherit; background: var(--panel); border: 1px solid var(--rule); border-radius: 6px; padding: 4px 10px; cursor: pointer }
button[aria-pressed=true] { background: var(--chosen); border-color: var(--agent) }
button:disabled { opacity: .5; cursor: default }
#notices p { padding: 6px 16px; color: var(--warn); background: #f0ad2e22 }
footer { justify-content: space-between; padding-block: 7px; border-top: 1px solid var(--rule) }
kbd { font: inherit; border: 1px solid var(--rule); border-radius: 4px; padding: 0 4px; margin-left: 8px }
.legend { display: flex; flex-wrap: wrap; gap: 0 14px }
i { display: inline-block; flex: none; width: 8px; height: 8px; margin-right: 6px; border-radius: 2px; background: var(--ink) }

main { flex: 1; min-height: 0; display: grid; grid-template: minmax(0, 1fr) / minmax(0, 1fr) clamp(260px, 26%, 520px) }
#chart { display: flex; flex-direction: column }
#axis, #tree { scrollbar-gutter: stable; scrollbar-width: thin }
#axis { flex: none; overflow: hidden; border-bottom: 1px solid var(--rule) }
#axis > :first-child { padding-left: 16px }
#ticks span { position: absolute; bottom: 0; padding: 0 0 4px 4px; border-left: 1px solid var(--rule); white-space: nowrap }
#tree { flex: 1; overflow: hidden auto; outline: none }
#rows { position: relative }
.line { display: grid; grid-template-columns: clamp(150px, 36%, 420px) 76px minmax(0, 1fr); align-items: center; height: ${rowHeight}px; padding-right: 12px }
.row { position: absolute; inset-inline: 0; cursor: pointer }
.row:hover { background: var(--panel) }
.row[aria-selected=true] { background: var(--chosen) }
#tree:focus-visible .row[aria-selected=true] { outline: 2px solid var(--agent); outline-offset: -2px }
.name { display: flex; align-items: center; white-space: nowrap; overflow: hidden; padding-left: min(var(--level) * 14px - 8px, 45%) }
.label { overflow: hidden; text-overflow: ellipsis; min-width: 3ch }
.agent .label { font-weight: 600 } .model .label { color: var(--faint) }
.fold { flex: none; width: 20px; height: ${rowHeight}px; display: grid; place-items: center }
[aria-expanded] .fold::before { content: ""; width: 6px; height: 6px; border: solid var(--faint); border-width: 0 1.5px 1.5px 0; rotate: 45deg }
[aria-expanded=false] .fold::before { rotate: -45deg }
.badge { margin-left: 6px; padding: 0 6px; border-radius: 8px; font-size: 11px; color: var(--warn); background: color-mix(in srgb, currentColor 12%, transparent) }
.badge.failed, .badge.cancelled { color: var(--ink) }
.time { text-align: right; padding-right: 12px; color: var(--faint); font-size: 11px; white-space: nowrap }
.track { position: relative; height: 100%; overflow: hidden }
.row .track { background: linear-gradient(90deg, var(--rule) 1px, transparent 0) 0 0 / var(--tick) 100% }
.row .track > * { position: absolute; top: 7px; height: 12px; min-width: 3px; border-radius: 3px }
.bar { background: var(--ink) }
.unfinished .bar { background: linear-gradient(90deg, var(--ink), color-mix(in srgb, var(--ink) 20%, transparent)) }
.wait { background: repeating-linear-gradient(135deg, var(--amber) 0 3px, light-dark(#fdf0d3, #4b3a17) 3px 6px) }
.retry { background: var(--amber); rotate: 45deg }
.row .track > .retry { width: 12px; margin-left: -6px; border: 2px solid var(--page) }

#details { overflow: auto; padding: 14px 16px; background: var(--panel); border-left: 1px solid var(--rule); overflow-wrap: anywhere }
h2 { font-size: 15px; margin-bottom: 10px }
h2 i { vertical-align: 1px }
h3 { margin: 14px 0 4px; font-weight: 400 }
pre { padding: 8px 10px; max-height: 45vh; overflow: auto; white-space: pre-wrap; background: var(--page); border: 1px solid var(--rule); border-radius: 6px;
  font: 12px/1.5 ui-monospace, "Liberation Mono", monospace; unicode-bidi: plaintext }
@media (max-width: 760px) {
  main { grid-template: minmax(0, 3fr) minmax(0, 2fr) / minmax(0, 1fr) }
  #details { border-left: 0; border-top: 1px solid var(--rule) }
  .line { grid-template-columns: 48% 60px minmax(0, 1fr) }
  footer > :last-child { display: none }
}
@media (forced-colors: active) { .track > *, i { forced-color-adjust: none } }
`
