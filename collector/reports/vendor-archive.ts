import { strToU8, type Zippable, zipSync } from 'fflate';
import type { SeriesPoints } from '../../shared/api/dashboard-views.js';
import type { Remark } from '../../shared/api/monitor-views.js';
import { metrics } from '../../shared/catalogue.js';
import type { CertifiedHardware } from '../../shared/certificates/certificate.js';
import { groupBy } from '../../shared/collections.js';
import { fileNameOf, formatTime } from '../../shared/format.js';
import type { NodeEvent } from '../../shared/model/event.js';
import type { Finding } from '../../shared/model/finding.js';
import type { CheckResult, OutputRef } from '../../shared/model/result.js';
import { describeSubject, type Subject } from '../../shared/model/subject.js';
import type { StoredEntry } from '../store/history-store.js';
import { csvLines, labelCell } from './csv.js';
import { REPORT_VERSION, type Report } from './report.js';

const HISTORY_SHOWN = 30;

/** A finding that the collector tracks also has an id and times. */
export interface CaseFinding extends Finding {
  id?: number;
  openedAtMs?: number;
  resolved?: Remark;
  simulated?: boolean;
}

export interface VendorCase {
  /** The node's name. */
  name: string;
  simulated: boolean;
  hardware?: CertifiedHardware;
  driver?: string;
  findings: CaseFinding[];
  events: NodeEvent[];
  results: CheckResult[];
  /** The history of the findings' parts. */
  history: StoredEntry[];
  /** By the name of its file. */
  telemetry: Map<string, SeriesPoints[]>;
  outputs: (OutputRef & { entry: string; content?: Uint8Array })[];
  captures: { folder: string; message: string; files: { name: string; content?: Uint8Array }[] }[];
  wave?: { record: Report['wave']; page: string };
}

/** A pair's finding concerns both of its GPUs. */
export function partIdsOf({ id, kind }: Subject): string[] {
  return kind === 'gpu-pair' ? id.split('>') : [id];
}

function telemetryCsv(lines: readonly SeriesPoints[], simulated: boolean): string {
  const rows = lines.flatMap(({ subject, metric, labels, atMs, min, mean, max }) =>
    atMs.map((at, index) => [
      new Date(at).toISOString(),
      subject.label,
      metric,
      labelCell(labels),
      metrics[metric]?.unit,
      min[index],
      mean[index],
      max[index],
      simulated,
    ]),
  );
  return csvLines([['time', 'part', 'metric', 'labels', 'unit', 'min', 'mean', 'max', 'simulated'], ...rows]);
}

function describePart({ name, hardware }: VendorCase, subject: Subject): string[] {
  const gpus = hardware?.gpus.filter(({ uuid }) => partIdsOf(subject).includes(uuid)) ?? [];
  return [
    describeSubject(name, subject),
    ...gpus.flatMap(({ name, serial = 'not known', uuid, pciAddress, vbios = 'not known' }) => [
      `  ${name}, serial ${serial}`,
      `  UUID ${uuid}, PCI address ${pciAddress}, VBIOS ${vbios}`,
    ]),
  ];
}

function describeFinding({ check, message, action, openedAtMs, resolved }: CaseFinding): string[] {
  const since = openedAtMs === undefined ? '' : ` (${formatTime(openedAtMs)})`;
  return [
    `  - ${check}${since}: ${message}`,
    `    ${resolved ? `Resolved by ${resolved.by}: ${resolved.note}` : action}`,
  ];
}

function summaryOf(vendorCase: VendorCase, contents: string[]): string {
  const { name, simulated, hardware, driver, findings, history, captures } = vendorCase;
  const wave = vendorCase.wave?.record;
  const { vendor, product, serial = 'not known', bios = 'not known' } = hardware ?? {};
  const parts = [...groupBy(findings, ({ subject }) => subject.id).values()].flatMap((own) => [
    '',
    ...own.slice(0, 1).flatMap(({ subject }) => describePart(vendorCase, subject)),
    ...own.flatMap(describeFinding),
  ]);
  const section = (title: string, own: string[]): string[] =>
    own.length > 0 ? ['', title, ...own.map((line) => `  ${line}`)] : [];
  const lines = [
    ...(simulated ? ['SIMULATED: no real hardware was measured.', ''] : []),
    ...(wave?.purpose === 'import' ? ['IMPORTED: these are logs of tools run elsewhere.', ''] : []),
    `Node:   ${name}`,
    `System: ${[vendor, product].join(' ').trim() || 'not known'}, serial ${serial}, BIOS ${bios}`,
    `Driver: ${driver ?? 'not known'}`,
    wave
      ? `Test:   plan ${wave.plan}, wave ${wave.id}, from ${formatTime(wave.startedAtMs ?? wave.createdAtMs)}`
      : 'Test:   none; monitoring found this',
    ...parts,
    ...section(
      'History',
      history.slice(-HISTORY_SHOWN).map(({ atMs, message }) => `${formatTime(atMs)}  ${message}`),
    ),
    ...section(
      'Saved on the node after the fault',
      captures.map(({ folder, message }) => `${folder}: ${message}`),
    ),
    ...section('Files', contents),
  ];
  return `${lines.map((line) => line.replace(/\p{Cc}/gu, ' ')).join('\n')}\n`;
}

/** A zip file of one folder, `name`, that a vendor can read with no tool of ours. */
export function vendorArchiveOf(vendorCase: VendorCase, name: string): Uint8Array {
  const { simulated, hardware, driver, findings, events, results, history, telemetry, outputs, captures, wave } =
    vendorCase;
  const files: Zippable = {};
  const contents: string[] = [];
  const add = (path: string, what: string, content?: string | Uint8Array): void => {
    contents.push(`${path}: ${what}${content === undefined ? ' (left out: the collector does not have it)' : ''}`);
    if (content === undefined) return;
    const bytes = typeof content === 'string' ? strToU8(content) : content;
    files[`${name}/${path}`] = [bytes, { level: path.endsWith('.gz') ? 0 : 3 }];
  };
  const document = {
    format: 'airworthy-vendor-case',
    version: REPORT_VERSION,
    simulated,
    waveId: wave?.record.id,
    plan: wave?.record.plan,
    node: vendorCase.name,
    hardware,
    driver,
    findings,
    events,
    results: results.map(({ data: _data, ...result }) => result),
    history,
  };
  if (wave) add('report.html', "the node's whole report", wave.page);
  add('case.json', 'hardware, findings, events and the results behind them', JSON.stringify(document, null, 2));
  for (const { folder, files: own } of captures)
    for (const { name: file, content } of own) add(`${folder}/${fileNameOf(file)}`, 'as it was then', content);
  for (const [title, lines] of telemetry) {
    const content = lines.length > 0 ? telemetryCsv(lines, simulated) : undefined;
    add(`telemetry/${fileNameOf(title)}.csv`, 'the least, mean and greatest value of each step of time', content);
  }
  for (const { entry, name: command, sha256, content } of outputs)
    add(`outputs/${fileNameOf(`${entry}.${sha256.slice(0, 12)}`)}.txt`, `what \`${command}\` printed`, content);
  return zipSync({ [`${name}/README.txt`]: strToU8(summaryOf(vendorCase, contents)), ...files });
}
