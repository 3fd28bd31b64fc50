import { groupBy } from '../collections.js';

// Every repeat is bounded or cannot overlap its neighbour, so hostile input costs linear time.
// biome-ignore lint/suspicious/noControlCharactersInRegex: it matches terminal escape sequences
const ESCAPES = /\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|\][^\x07\x1b\n]{0,512}(?:\x07|\x1b\\)|[()][0-9A-Z]|[78=>M])/g;

const INVISIBLE = /[\0\u200b\ufeff]+/g;

/** Programs and drivers that sign their lines as a parallel shell signs a host's. */
const PROGRAM =
  /(?:(?:ba|z|s|clu)?sh|sudo|srun|sbatch|slurmstepd|mpirun|error|warning|note|kernel|dmesg|mce|fio|iperf3|ethtool|ib[a-z]{3,12}|(?:nvidia|nvme|eth)[\w-]{0,20}|(?:GPU|NIC|CPU)\d{1,3}):/;
const HOST =
  /(?:[a-z0-9][a-z0-9.-]{0,252}|[A-Z][A-Za-z.-]{0,62}\d[A-Za-z0-9.-]{0,190})(?:\[[\d,-]{1,1000}\][a-z0-9.-]{0,190})?/;
/** nccl-tests signs a failure with the host's name itself, and lspci starts each row of a dump with its offset. */
const NOT_BEHIND_HOST = /Test (?:NCCL|CUDA|timeout)|(?:[0-9a-f]{2} ){8}/;

interface Prefix {
  /** The pattern's first group, if it has one, names the sender of the line. */
  pattern: RegExp;
  /** For prefixes that a tool's own lines can resemble: whether these senders show a launcher. */
  convincing?(linesBySender: Map<string, number>, share: number): boolean;
  /** Whether the sender is a host or a rank. */
  names?: 'host' | 'rank';
}

/** A line that starts like a prefix. Its `place` counts the lines that are not blank. */
interface Found {
  line: Line;
  mark: string;
  sender: string;
  place: number;
}

/** A numbered list names each number once; a launcher repeats a rank, or labels everything from rank 0. */
function areRanks(linesBySender: Map<string, number>, share: number): boolean {
  const firstRankLines = linesBySender.get('0') ?? 0;
  if (firstRankLines > 2 || (firstRankLines > 0 && share >= 0.5)) return true;
  return share >= 0.8 && [...linesBySender.values()].some((lines) => lines > 1);
}

/** A list of `key: value` names each key once; a parallel shell repeats each host, on nearly every line. */
function areHosts(linesBySender: Map<string, number>, share: number): boolean {
  const counts = [...linesBySender.values()];
  const isLoneHost = counts.length === 1 && /\d/.test([...linesBySender.keys()].join());
  return share >= 0.6 && (isLoneHost || counts.filter((lines) => lines > 1).length * 2 > counts.length);
}

const prefixes: Prefix[] = [
  // kubectl --timestamps and CI logs. The journal's own stamps stay: they date kernel events.
  {
    pattern:
      /^\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?\]?(?: |$)(?!\S{1,255} (?:kernel|[\w./-]{1,64}\[\d{1,10}\]): )/,
  },
  { pattern: /^\[\d\d:\d\d:\d\d(?:\.\d{1,9})?\](?: |$)/ },
  // A reply's quotation
  { pattern: /^>(?: |$)/ },
  // kubectl --prefix
  { pattern: /^\[pod\/[\w.-]{1,253}\/[\w.-]{1,63}\](?: |$)/ },
  // mpirun --tag-output, of Open MPI 4 and 5
  { pattern: /^\[[\w.@-]{1,255},(\d{1,7})\](?:\[[\w.:-]{1,255}\])?<std(?:out|err|diag)>:/, names: 'rank' },
  // torchrun
  { pattern: /^\[(?:rank|default)\d{1,7}\]:/ },
  // srun --label
  { pattern: /^ {0,6}(\d{1,7}):(?: |$)/, convincing: areRanks, names: 'rank' },
  // mpiexec -prepend-rank, of MPICH and Intel MPI
  { pattern: /^\[(\d{1,7})\](?: |$)/, convincing: areRanks, names: 'rank' },
  // pdsh and clush
  {
    pattern: new RegExp(`^(?!\\d+:|${PROGRAM.source})(${HOST.source}):(?: |$)(?!${NOT_BEHIND_HOST.source})`),
    convincing: areHosts,
    names: 'host',
  },
  // docker compose
  {
    pattern: /^([a-z][\w.-]{0,62}[-_]\d{1,4}) {1,40}\|(?: |$)/,
    convincing: (senders, share) => share > 0.9 && senders.size === 1,
  },
];

const MAX_INDENT = 32;
const MAX_STACKED_PREFIXES = 3;
/** No list of `key: value` has this many keys in a row that all look like numbered hosts. */
const CONVINCING_RUN = 50;

export interface Line {
  text: string;
  /** From a parallel shell's prefix: a name, or a host list. */
  host?: string;
  /** From a launcher's prefix. */
  rank?: string;
}

/** Takes off colours and launchers' prefixes, a block of whole lines at a time. It remembers the senders it has met. */
export class LineCleaner {
  private readonly senders = new Map(prefixes.map((prefix) => [prefix, new Set<string>()]));
  private indent?: number;
  private last: Line = { text: '' };

  /** With `isToolOutput`, a prefix is also found on a few lines among others, by what stands behind it. */
  constructor(private readonly isToolOutput?: (text: string) => boolean) {}

  /** `isMidLine` says that the last block ended at a lone carriage return. */
  clean(block: string, isMidLine = false): Line[] {
    // Text that was pasted from a web page or a chat has other spaces, and a crashed machine's log has NULs.
    const plain = block
      .replace(INVISIBLE, '')
      .replace(/[\u00a0\u2007\u202f]/g, ' ')
      .replace(ESCAPES, '');
    const hasLineFeeds = plain.includes('\n');
    const lines: Line[] = plain.split(hasLineFeeds ? /\r{0,2}\n/ : '\r').map((text) => ({ text }));
    this.dedent(lines);
    for (let [depth, isChanged] = [0, true]; isChanged && depth < MAX_STACKED_PREFIXES; depth++)
      isChanged = prefixes.filter((prefix) => this.strip(prefix, lines)).length > 0;
    // A lone carriage return redraws a line, and launchers put no prefix after one.
    for (const [at, line] of lines.entries()) {
      if (at === 0 ? isMidLine : !hasLineFeeds) {
        line.host ??= this.last.host;
        line.rank ??= this.last.rank;
      }
      this.last = line;
    }
    return plain.includes('\r')
      ? lines.flatMap((line) => line.text.split('\r').map((text) => ({ ...line, text })))
      : lines;
  }

  /** Forums and tickets indent a whole paste. */
  private dedent(lines: Line[]): void {
    const depthOf = ({ text }: Line): number => text.slice(0, MAX_INDENT).search(/[^ ]|$/);
    this.indent ??= lines.reduce(
      (least, line) => (line.text.trim() ? Math.min(least, depthOf(line)) : least),
      MAX_INDENT,
    );
    if (this.indent < 2 || this.indent === MAX_INDENT) return;
    for (const line of lines) line.text = line.text.slice(Math.min(this.indent, depthOf(line)));
  }

  private strip(prefix: Prefix, lines: Line[]): boolean {
    const { pattern, convincing, names } = prefix;
    const found: Found[] = [];
    let written = 0;
    for (const line of lines) {
      if (line.text === '') continue;
      const match = names && line[names] !== undefined ? null : pattern.exec(line.text);
      if (match) found.push({ line, mark: match[0], sender: match[1] ?? '', place: written });
      written++;
    }
    const known = convincing && found.length > 0 ? this.learnSenders(prefix, found, written) : undefined;
    const marked = known ? found.filter(({ sender }) => known.has(sender)) : found;
    // Some versions of a launcher put a space after the colon, and some do not.
    const isPadded = marked.every(({ line, mark }) => mark.endsWith(':') && (line.text[mark.length] ?? ' ') === ' ');
    for (const { line, mark, sender } of marked) {
      line.text = line.text.slice(mark.length + (isPadded ? 1 : 0));
      if (names) line[names] = sender;
    }
    return marked.length > 0;
  }

  private learnSenders(prefix: Prefix, found: Found[], written: number): Set<string> {
    const known = this.senders.get(prefix) as Set<string>;
    const isConvincing = (own: Found[], share: number): boolean => {
      const counts = [...groupBy(own, ({ sender }) => sender)].map(([sender, { length }]) => [sender, length] as const);
      return prefix.convincing?.(new Map(counts), share) ?? true;
    };
    const isLaunched = (run: Found[]): boolean => {
      const isNumbered = run.every(({ sender }) => /\d/.test(sender));
      if (run.some(({ sender }) => known.has(sender))) return true;
      if (prefix.names === 'host' && isNumbered && run.length >= CONVINCING_RUN) return true;
      if (!isNumbered && !isConvincing(run, 1)) return false;
      return this.isToolOutput?.(run.map(({ line, mark }) => line.text.slice(mark.length)).join('\n')) ?? false;
    };
    let at = 0;
    const runs = this.isToolOutput ? groupBy(found, ({ place }) => place - at++).values() : [];
    for (const run of isConvincing(found, found.length / written) ? [found] : [...runs].filter(isLaunched))
      for (const { sender } of run) if (!known.has(sender)) known.add(detached(sender));
    return known;
  }
}

/** A piece of a string keeps the whole of it in memory. This copy does not. */
export function detached(text: string): string {
  return ` ${text}`.slice(1);
}

/** A tool's output as the tool wrote it: without colours, launcher prefixes or any line ending but LF. */
export function cleanOutput(text: string): string {
  const byHost = groupBy(new LineCleaner().clean(text), ({ host }) => host);
  return [...byHost.values()].map((lines) => lines.map((line) => line.text).join('\n')).join('\n');
}

/** The last line that a tool printed, which is most often its reason for failing. */
export function lastLine({ stdout, stderr }: { stdout: string; stderr: string }): string {
  const lines = (stderr.trim() || stdout).split('\n').filter((line) => /\w/.test(line));
  return lines.at(-1)?.trim().slice(0, 300) ?? 'it printed nothing';
}
