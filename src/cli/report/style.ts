export const STYLE = `
:root { color-scheme: light; --page: #fff; --text: #1c2128; --muted: #59636e; --line: #d5dae0; --panel: #f5f7f9;
  --green: #17753a; --red: #c4222e; --blue: #0b62c4; --amber: #8a5c00; }
@media screen and (prefers-color-scheme: dark) {
  :root { color-scheme: dark; --page: #12161b; --text: #e4e9ee; --muted: #9aa5b1; --line: #363e48; --panel: #1b2128;
    --green: #4cc26a; --red: #ff7b72; --blue: #62aeff; --amber: #e0b04a; }
}
.Succeeded { --state: var(--green); }
.Failed { --state: var(--red); }
.Running { --state: var(--blue); }
.Waiting { --state: var(--muted); }
.Skipped { --state: var(--amber); }
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { max-width: 72rem; margin: 0 auto; padding: 1.5rem; background: var(--page); color: var(--text);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; print-color-adjust: exact; }
h1 { margin: 0; font-size: 1.6rem; }
h2 { margin: 1.3rem 0 .5rem; font-size: 1.1rem; break-after: avoid; }
h3 { margin: 0; font-size: 1rem; break-after: avoid; }
p { margin: .35rem 0; }
small { margin-left: .4rem; color: var(--muted); font-size: .875rem; font-weight: normal; }
h1 small { font-size: 1.1rem; }
h1 span, h3 span, .count, .row span[class] { color: var(--state); }
pre, code, .names { font: 12.5px/1.45 ui-monospace, monospace; }
pre { max-height: 24rem; margin: .35rem 0; padding: .5rem .7rem; overflow: auto; border-radius: 4px;
  background: var(--panel); white-space: pre-wrap; }
summary { color: var(--muted); cursor: pointer; }
footer { margin-top: 1.5rem; }
.muted, dt { color: var(--muted); font-size: 12.5px; }
.caveat { color: var(--amber); }
.message { overflow: hidden; white-space: pre-wrap; }
span.count + span.count { margin-left: .5rem; }
span.count { white-space: nowrap; }
.notice { margin: .6rem 0; padding: .4rem .8rem; border: 1px solid var(--amber); border-radius: 4px; }

header { padding: 1rem 1.2rem; border-left: 6px solid var(--state); border-radius: 4px; background: var(--panel); }
dl { display: flex; flex-wrap: wrap; gap: .4rem 2rem; margin: .6rem 0 0; }
dd { margin: 0; }
.shares { display: flex; gap: 2px; margin: .6rem 0; }
.shares i { min-width: 4px; height: 8px; border-radius: 2px; background: var(--state); }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr)); gap: 0 2rem; }
table { width: 100%; border-collapse: collapse; }
td { padding: .25rem .8rem .25rem 0; border-bottom: 1px solid var(--line); vertical-align: top; }
td:first-child { color: var(--muted); white-space: nowrap; }
td b { white-space: nowrap; }

#filter { position: sticky; top: 0; z-index: 2; display: flex; flex-wrap: wrap; align-items: center; gap: .4rem 1.2rem;
  margin-top: 1rem; padding: .6rem 0; border-block: 1px solid var(--line); background: var(--page); }
input, select { margin-left: .3rem; padding: .2rem .4rem; font: inherit; }
output { font-weight: bold; }

.chart { max-height: 34rem; overflow: auto; border: 1px solid var(--line); border-radius: 4px; }
.row { display: grid; grid-template-columns: 22% 1fr 22%; align-items: center; gap: .8rem; padding: .15rem .6rem;
  font-size: 13px; break-inside: avoid; }
.row > :last-child:not(.track) { text-align: right; }
.row[data-node] > :first-child { padding-left: 1.1rem; }
summary.row { border-top: 1px solid var(--line); background: var(--panel); }
summary.row b::before { content: "▸"; display: inline-block; width: 1.1rem; }
[open] > summary.row b::before { content: "▾"; }
[open] > summary.row i { display: none; }
.track { position: relative; height: 12px; }
.track i { position: absolute; min-width: 3px; height: 100%; border-radius: 2px; background: var(--state); }
.track i.Waiting { opacity: .35; }
.axis { position: sticky; top: 0; z-index: 1; background: var(--page); }
.axis .track { height: 2.5rem; }
.axis .track span { position: absolute; top: .15rem; padding-left: .4rem; overflow: hidden;
  border-left: 2px solid var(--line); font-size: 12px; white-space: nowrap; }
.axis .track span:last-child { overflow: visible; }

article { margin: .6rem 0; padding: .6rem .9rem; border: 1px solid var(--line); border-left: 4px solid var(--state);
  border-radius: 4px; }
article:nth-of-type(n + 20) { content-visibility: auto; contain-intrinsic-size: auto 7rem; }
.names { margin: .35rem 0; padding: 0; }
.names li { display: inline-block; margin: 1px 0; padding: 0 .35rem; border-radius: 3px; background: var(--panel); }

@media print {
  body { max-width: none; padding: 0; font-size: 12px; }
  pre, .chart { max-height: none; overflow: visible; }
  .axis, #filter { position: static; }
  #filter { border: 0; }
  .row { font-size: 11px; }
  .screen, #filter label, #filter:has(output:empty) { display: none; }
  article:nth-of-type(n) { content-visibility: visible; }
  .printed::details-content { content-visibility: visible; }
  .names { font-size: 9px; }
  #spec pre { font-size: 10px; }
}
`;
