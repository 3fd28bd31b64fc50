import { readFileSync } from 'node:fs';
import type { ComponentChildren, VNode } from 'preact';
import { renderToString } from 'preact-render-to-string';
import { formatDuration, formatTime } from '../../../shared/format.js';
import { version } from '../../../shared/version.js';
import { isImported, type Report } from '../report.js';

/** The build copies these beside the compiled code. */
const STYLE_SHEETS = [
  '../../ui/styles/theme.css',
  '../../ui/styles/page.css',
  '../../ui/styles/status.css',
  '../../ui/styles/tables.css',
  './report.css',
];
const STYLE = STYLE_SHEETS.map((path) => readFileSync(new URL(path, import.meta.url), 'utf8')).join('');
/** The shapes of the status marks are images inside the style sheet. */
const CONTENT_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
/** Control characters, and those that turn the direction of text, could make a name read as another. */
const MISLEADING = /(?![\t\n])\p{Cc}|[\u202a-\u202e\u2066-\u2069]/gu;

export function describePeriod({ wave: { startedAtMs, createdAtMs, state }, handOver }: Report): string {
  const endedAtMs = handOver.waves.findLast((wave) => wave.endedAtMs !== undefined)?.endedAtMs;
  if (startedAtMs === undefined) return `${state}, asked for ${formatTime(createdAtMs)}`;
  if (endedAtMs === undefined) return `running since ${formatTime(startedAtMs)}`;
  return `${formatTime(startedAtMs)} to ${formatTime(endedAtMs)} (${formatDuration((endedAtMs - startedAtMs) / 1000)})`;
}

function bannersOf(report: Report): Map<string, string> {
  const { simulated, state } = report.wave;
  const banners = new Map<string, string>();
  if (simulated) banners.set('SIMULATED', 'No real hardware was measured, and nothing here clears a node.');
  if (isImported(report))
    banners.set('IMPORTED', 'These are logs of tools run elsewhere. They give findings, never a pass.');
  if (state === 'running' || state === 'queued')
    banners.set('NOT FINISHED', 'The wave has not ended, so no node has a verdict.');
  if (state === 'cancelled') banners.set('CANCELLED', 'The wave was ended early, and judged on what there was.');
  const unfinished = report.handOver.waves.slice(1).find(({ endedAtMs }) => endedAtMs === undefined);
  if (unfinished) banners.set('NOT FINAL', `The retest in wave ${unfinished.number} has not ended.`);
  return banners;
}

interface Head {
  title: string;
  heading: ComponentChildren;
  lead: string;
}

interface Surroundings {
  /** Each banner's meaning, by its word. The word goes into the style sheet, so it must never be a user's text. */
  banners: Map<string, string>;
  /** At the foot of each printed page. */
  mark: `wave ${number}` | 'analysis';
  madeAtMs: number;
  madeFrom: string;
}

export function renderPage(report: Report, head: Head, body: VNode): string {
  const { wave, generatedAtMs } = report;
  const surroundings = { banners: bannersOf(report), madeAtMs: generatedAtMs, madeFrom: `wave ${wave.id}` };
  return renderDocument({ ...surroundings, mark: `wave ${wave.number}` }, head, body);
}

/** A whole HTML file, which loads nothing and runs no script. */
export function renderDocument(
  { banners, mark, madeAtMs, madeFrom }: Surroundings,
  { title, heading, lead }: Head,
  body: VNode,
): string {
  const words = [...banners.keys()].join(' · ');
  // The style element is not escaped, so only our own words and the wave's number may go into it.
  const margins = `@page { @top-center { content: "${words}"; } @bottom-left { content: "Airworthy · ${mark}"; } }`;
  const page = renderToString(
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <meta http-equiv="Content-Security-Policy" content={CONTENT_POLICY} />
        <title>{words ? `[${words}] ${title}` : title}</title>
        <style dangerouslySetInnerHTML={{ __html: STYLE + margins }} />
      </head>
      <body>
        <header class="stack">
          <div>
            <p class="quiet">Airworthy report</p>
            <h1>{heading}</h1>
            <p class="quiet">{lead}</p>
          </div>
          {[...banners].map(([word, meaning]) => (
            <p key={word} class="banner">
              <b>{word}.</b> {meaning}
            </p>
          ))}
        </header>
        <main>{body}</main>
        <footer class="meta">
          Made {formatTime(madeAtMs)} by Airworthy {version} from {madeFrom}. This page is not signed; certificates are.
        </footer>
      </body>
    </html>,
  );
  return `<!doctype html>\n${page.replace(MISLEADING, '�')}\n`;
}
