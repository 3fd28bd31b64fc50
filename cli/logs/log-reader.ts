import { groupBy, unique } from '../../shared/collections.js';
import { formatValue } from '../../shared/format.js';
import { expandHostList } from '../../shared/host-list.js';
import { limits } from '../../shared/limits.js';
import { detached, type Line, LineCleaner } from '../../shared/parsing/clean-output.js';
import type { LeftOut } from '../../shared/parsing/left-out.js';
import type { LineReader, ParsedOutput, ToolFormat } from '../../shared/parsing/tool-format.js';
import { formatByName, formats } from '../../subsystems/formats.js';
import { kernelLogFormat } from '../../subsystems/host/tools/kernel-log.js';
import { Headings, syslogHost, unreachedHost } from './headings.js';
import { type Run, type RunConditions, RunList, Tally } from './runs.js';
import { FormatSet, type SectionSink, SectionSplitter } from './sections.js';

const BLOCK_LENGTH = 2 ** 17;
/**
 * For all hosts together. A parallel shell runs a few dozen at a time, so past this limit the longest silent are
 * closed.
 */
const MAX_HELD_BYTES = 4 * limits.toolRunBytes;
/** What the readers of one host take in memory, counted as values. */
const VALUES_A_HOST = 10;
const GPU_NAME =
  /\b(?:NVIDIA|Tesla) ((?:GeForce |RTX ){0,2}[A-Z]{0,3}\d{1,4}[\w-]{0,24}(?: (?:\d{2,3}GB|HBM\w{1,2}|PCIe|NVL)){0,3})/;
const BURN_MODE = /using ((?:FLOATS|DOUBLES)(?:, using Tensor Cores)?)/;
const RANK_HOST = /# +Rank +\d+ .{0,60}? on +(\S+) +device /g;
/** A kernel's line may be quoted in another tool's table or JSON, which must stay whole. */
const QUOTING = /^\s*["{|]|^[^|]{1,20}\|/;
const SHELL_FAILURE = /^.{0,200}(?:command not found|Segmentation fault|error while loading shared libraries).*/m;

const sectionFormats = formats.filter((format) => format !== kernelLogFormat);
const allFormats = new FormatSet(sectionFormats);

/** All that one file says. */
export interface LogContent extends LeftOut {
  runs: Run[];
  firstLine?: string;
}

export function modelIn(text: string): string | undefined {
  const name = GPU_NAME.exec(text)?.[1];
  return name && `NVIDIA ${name}`;
}

function conditionsOf(format: string, text: string): RunConditions {
  const hosts = format === 'nccl-tests' ? unique(Array.from(text.matchAll(RANK_HOST), ([, host]) => host)) : [];
  const mode = format === 'gpu-burn' ? BURN_MODE.exec(text)?.[1]?.toLowerCase().replace('using ', '') : undefined;
  return {
    model: modelIn(text),
    setUp: hosts.length > 1 ? `on ${hosts.length} hosts` : mode,
    rankHost: hosts.length === 1 ? hosts[0] : undefined,
  };
}

export function incompleteRun(problem: string, host?: string, format?: string): Run {
  return { format, host, status: 'incomplete', measurements: [], events: [], problems: [problem] };
}

/**
 * Drops a library's warnings if the tool that uses it succeeded, since libraries warn of much that they work around.
 */
function withoutLibraryNoise(runs: Run[]): Run[] {
  const statuses = groupBy(runs, ({ format, host }) => `${format} ${host}`);
  return runs.filter(({ format, host, status, events }) => {
    const tool = format && formatByName(format).printedBy;
    if (!tool || status === 'fault' || events.length > 0) return true;
    return !statuses.get(`${tool} ${host}`)?.every((run) => run.status === 'ok');
  });
}

/** The lines behind one host's prefix, or those behind none. */
interface Sender {
  host?: string;
  headings: Headings;
  /** By launcher's rank. Ranks share one, under '', until one of them starts a tool itself. */
  splitters: Map<string, SectionSplitter>;
  lastSplitter?: SectionSplitter;
}

/** Reads a log of any tools and hosts as it comes, in bounded memory. */
export class LogReader {
  private readonly formats: FormatSet;
  private readonly cleaner = new LineCleaner((text) => formats.some((format) => format.detect(text)));
  private readonly runs: RunList;
  /** In the order in which they last spoke. */
  private readonly senders = new Map<string | undefined, Sender>();
  /** Every line goes to its host's reader of the kernel's log, wherever it lies. */
  private readonly kernels = new Map<string | undefined, { reader: LineReader; hasRecord: boolean }>();
  /** What hosts said that no format read. */
  private readonly silent = new Map<string, string>();
  /** The format that the user named, and its reading of text that nothing recognises. */
  private readonly named?: { format: ToolFormat; runs: RunList };
  private readonly content = { lines: 0, unreadLines: 0, firstLine: undefined as string | undefined };
  private readonly unprefixed = this.senderOf(undefined);
  private lastSender = this.unprefixed;
  private lastSyslogHost?: string;
  private pending = '';
  private isMidLine = false;
  private isSkippingLine = false;

  constructor(
    formatName?: string,
    private readonly tally = new Tally(),
  ) {
    const named = formatName === undefined ? undefined : formatByName(formatName);
    this.formats = named ? new FormatSet(sectionFormats.filter((format) => format === named)) : allFormats;
    this.named = named && { format: named, runs: new RunList(tally) };
    this.runs = new RunList(tally);
  }

  write(chunk: string): void {
    const from = this.isSkippingLine ? chunk.search(/[\r\n]/) : 0;
    if (from < 0) return;
    this.isSkippingLine = false;
    const text = chunk.slice(from);
    const lineFeed = text.lastIndexOf('\n');
    // A progress line that is redrawn for hours has only carriage returns.
    const end = lineFeed >= 0 ? lineFeed : text.slice(0, -2).lastIndexOf('\r');
    if (end >= 0 && this.pending.length + text.length >= BLOCK_LENGTH) {
      this.readBlock(this.pending + text.slice(0, end + 1), false);
      this.pending = text.slice(end + 1);
      this.isMidLine = lineFeed < 0;
      return;
    }
    this.pending += text;
    if (this.pending.length <= limits.toolRunBytes) return;
    this.fail(`a line is over ${formatValue(limits.toolRunBytes, 'bytes')} long, and its rest was not read`);
    this.pending = this.pending.slice(0, BLOCK_LENGTH);
    this.isSkippingLine = true;
  }

  /** Says that a part of the file is lost. */
  fail(problem: string): void {
    this.runs.add(incompleteRun(problem));
  }

  finish(): LogContent {
    this.readBlock(this.pending, true);
    for (const sender of this.senders.values()) {
      this.close(sender);
      if (sender.headings.isInBugReport)
        this.runs.add(incompleteRun('the bug report is cut short', this.hostOf(sender)));
    }
    for (const [host, { reader, hasRecord }] of this.kernels) {
      const output = reader.finish();
      if (hasRecord || output.events.length > 0) this.runs.add({ ...output, format: kernelLogFormat.name, host });
    }
    const { runs: all, thinnedValues } = this.runs.build();
    const runs = withoutLibraryNoise(all);
    const heard = new Set(runs.map(({ host }) => host));
    // Where some hosts answered, one that said something else must not drop out unseen.
    if (
      [...this.senders.keys()].some((host) => host !== undefined && heard.has(host)) ||
      this.unprefixed.headings.hasHostBlocks
    ) {
      for (const [host, problem] of this.silent) if (!heard.has(host)) runs.push(incompleteRun(problem, host));
    }
    if (this.named && !runs.some(({ format }) => format === this.named?.format.name)) {
      const { format } = this.named;
      const own = this.named.runs.build().runs;
      runs.unshift(...(own.length > 0 ? own : [{ ...format.parse(''), format: format.name }]));
      this.content.unreadLines = 0;
    }
    return { ...this.content, thinnedValues, runs: runs.flatMap((run) => this.forEachHost(run)) };
  }

  /** A parallel shell prints once what several hosts said alike. */
  private forEachHost(run: Run): Run[] {
    if (!/[[,]/.test(run.host ?? '')) return [run];
    let hosts: string[];
    try {
      hosts = expandHostList(run.host ?? '');
    } catch {
      // A name that only resembles a host list is kept as one host, so that its fault is not lost.
      return [run];
    }
    this.tally.add((hosts.length - 1) * (run.measurements.length + run.events.length), hosts.length - 1);
    return hosts.map((host) => ({ ...run, host }));
  }

  private readBlock(block: string, isLast: boolean): void {
    const lines = this.cleaner.clean(block.replace(/\n[ \t\r\n]{255}\s*\n/g, '\n\n'), this.isMidLine);
    const last = lines.pop();
    for (const line of lines) this.readLine(line, '\n');
    if (isLast && last?.text) this.readLine(last, '');
    let held = 0;
    for (const sender of [...this.senders.values()].reverse()) {
      for (const splitter of sender.splitters.values()) held += splitter.heldBytes;
      if (held > MAX_HELD_BYTES) this.close(sender);
    }
  }

  private senderOf(host: string | undefined): Sender {
    let sender = this.senders.get(host);
    if (sender && sender === this.lastSender) return sender;
    if (!sender && host !== undefined) this.tally.add(VALUES_A_HOST);
    sender ??= { host: host && detached(host), headings: new Headings(), splitters: new Map() };
    this.senders.delete(host);
    this.senders.set(sender.host, sender);
    this.lastSender = sender;
    return sender;
  }

  private hostOf({ host, headings }: Sender): string | undefined {
    return host ?? headings.host;
  }

  private close(sender: Sender): void {
    for (const splitter of sender.splitters.values()) splitter.close();
    sender.splitters.clear();
    sender.lastSplitter = undefined;
  }

  private readLine({ text: piece, host: prefixHost, rank }: Line, end: string): void {
    const text = detached(piece);
    const isBlank = text.trim() === '';
    if (!isBlank) this.content.lines++;
    this.content.firstLine ??= isBlank ? undefined : text.trim().slice(0, 200);
    const unreached = unreachedHost(text);
    if (unreached) {
      this.runs.add(incompleteRun(text, unreached));
      return;
    }
    // The journal indents the later lines of a record, in place of stamping them.
    if (!text.startsWith('        '))
      this.lastSyslogHost =
        prefixHost !== undefined || this.unprefixed.headings.isInBlock ? undefined : syslogHost(text);
    const sender = this.senderOf(prefixHost ?? this.lastSyslogHost);
    const heading = sender.headings.read(text);
    if (heading === 'heading') this.close(sender);
    if (heading && !formats.some(({ command }) => command?.test(text))) return;

    const host = this.hostOf(sender);
    const kernel = this.kernels.get(host) ?? { reader: kernelLogFormat.reader(), hasRecord: false };
    if (!this.kernels.has(host)) {
      if (sender.host === undefined && host !== undefined) this.tally.add(VALUES_A_HOST);
      this.kernels.set(host, kernel);
    }
    kernel.reader.read(text);
    const isRecord = kernelLogFormat.detect(text);
    kernel.hasRecord ||= isRecord;
    if (isRecord && !QUOTING.test(text)) return;
    if (sender.headings.isSkipped) this.content.unreadLines += Number(!isBlank);
    else this.splitterOf(sender, text, rank).write(text, end);
  }

  private splitterOf(sender: Sender, text: string, rank = ''): SectionSplitter {
    const { splitters, lastSplitter } = sender;
    const isOwnRun = rank !== '' && !splitters.has(rank) && this.formats.startsIn(text).length > 0;
    let splitter = splitters.get(rank) ?? (isOwnRun ? undefined : lastSplitter);
    if (!splitter) {
      splitter = new SectionSplitter(this.formats, this.sinkOf(sender));
      splitters.set(rank, splitter);
    }
    sender.lastSplitter = splitter;
    return splitter;
  }

  private sinkOf(sender: Sender): SectionSink {
    const host = this.hostOf(sender);
    const { isAfterPrompt } = sender.headings;
    const runOf = ({ name }: ToolFormat, output: ParsedOutput, text: string): Run => ({
      ...output,
      format: name,
      host,
      ...conditionsOf(name, text),
    });
    return {
      run: (format, output, text, continues) => this.runs.add(runOf(format, output, text), continues),
      unread: (text) => {
        const written = /^.*\S.*/gm;
        const first = written.exec(text)?.[0].trim().slice(0, 200);
        if (first === undefined) return;
        do this.content.unreadLines++;
        while (written.test(text));
        this.named?.runs.add(runOf(this.named.format, this.named.format.parse(text), text));
        const failure = isAfterPrompt ? SHELL_FAILURE.exec(text)?.[0] : undefined;
        if (failure) this.runs.add(incompleteRun(failure, host));
        if (host !== undefined && !this.silent.has(host) && !syslogHost(first))
          this.silent.set(host, detached(`it is no known tool's output, and starts "${first}"`));
      },
    };
  }
}
