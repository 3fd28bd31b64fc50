// What `analyze` says first, in a terminal and on a page: which parts are at fault, and what to do.

import { listNames } from '../analysis/sentences.js';
import { effectOfCause, findCauses } from '../causes.js';
import { groupBy, unique } from '../collections.js';
import { formatCount } from '../format.js';
import type { Effect, FindingKind } from '../model/finding.js';
import { FLEET } from '../model/subject.js';
import type { JudgedSurvey } from './judge-survey.js';
import { describeFiles, pathOfFinding, type Survey, type SurveyFinding } from './survey.js';

const MAX_PARTS = 10;
const MAX_LINES = 4;
const MAX_MEMBERS = 3;
const MAX_NAMES = 8;
const HEADINGS: [Effect, string][] = [
  ['fail', 'At fault'],
  ['advise', 'Worth a look'],
  ['incomplete', 'Results are missing'],
];
/** What a driver reports is surer than what statistics suggest. */
const KINDS: FindingKind[] = ['event', 'spec', 'spread', 'group', 'peer', 'drift', 'missing'];

export interface PartAnswer {
  name: string;
  /** What a vendor asks for: "NVIDIA H200", "serial 1650000000001". */
  identity: string[];
  /** Its causes, without its name. `members` are the findings of other parts that a cause explains. */
  lines: { text: string; members: string[] }[];
  files: string[];
  actions: string[];
  /** Its findings, those of its causes' members too. */
  findings: SurveyFinding[];
  /** Some of them are only counted in `lines`. */
  isFolded?: boolean;
}

export interface Section {
  effect: Effect;
  /** "At fault: gpu01/1, gpu05." */
  headline: string;
  parts: PartAnswer[];
  /** Names the parts that were folded away. */
  more?: string;
}

export interface Answer {
  /** The worst first. */
  sections: Section[];
  /** What was read, and where nothing was found, what that means. */
  summary: string;
  /** A sentence for each kind of input that no rule saw. */
  unread: string[];
  isFolded: boolean;
}

interface CauseGroup {
  cause: SurveyFinding;
  members: SurveyFinding[];
}

const namesOf = (findings: readonly SurveyFinding[], max?: number): string =>
  listNames(unique(findings.map(pathOfFinding)), max);

function rankOf({ cause, members }: CauseGroup): number {
  const failed = members.filter(({ effect }) => effect === 'fail');
  return failed.reduce((rank, { kind }) => Math.min(rank, KINDS.indexOf(kind)), KINDS.indexOf(cause.kind));
}

function effectOfPart(causes: readonly CauseGroup[]): Effect {
  const effects = causes.map(({ cause, members }) => effectOfCause(cause, members));
  return HEADINGS.find(([effect]) => effects.includes(effect))?.[0] ?? 'incomplete';
}

/** A message begins with its subject, which the part's heading gives already. */
function withoutName({ message, subject, nodeIds, kind }: SurveyFinding): string {
  const name = kind === 'group' ? subject.label || `node ${subject.id}` : (nodeIds[0] ?? '');
  const end = message.indexOf(': ', name.length);
  const isNamed = subject.id !== FLEET.id && message.startsWith(name) && end >= 0;
  return isNamed && (end === name.length || subject.label !== '' || message[end - 1] === ')')
    ? message.slice(end + 2)
    : message;
}

function nameOfPart(finding: SurveyFinding): string {
  const { subject, nodeIds, kind } = finding;
  if (kind === 'group' && subject.label && subject.id !== FLEET.id) return subject.label;
  const isUnnumbered = subject.label !== '' && subject.slot === undefined && subject.kind === 'component';
  return isUnnumbered ? `${nodeIds[0]} ${subject.label}` : pathOfFinding(finding);
}

function toPart(name: string, causes: CauseGroup[], all: boolean): PartAnswer {
  const isOwn = (finding: SurveyFinding): boolean => nameOfPart(finding) === name;
  const findings = causes.flatMap(({ cause, members }) => [cause, ...members]);
  let isFolded = false;
  const lines = causes.flatMap(({ cause, members }) => {
    const others = members.filter((member) => !isOwn(member));
    const isListed = all || others.length <= MAX_MEMBERS;
    isFolded ||= !isListed;
    // If a whole node moved together, its parts need not be listed.
    const names = cause.kind === 'group' && cause.subject.kind === 'node' ? '' : `: ${namesOf(others, MAX_NAMES)}`;
    const said = isListed
      ? others.map(({ message }) => message)
      : [`${formatCount(others.length, 'finding')} under it${names}`];
    return [
      { text: withoutName(cause), members: said },
      ...members.filter(isOwn).map((member) => ({ text: withoutName(member), members: [] })),
    ];
  });
  const hidden = all || lines.length <= MAX_LINES + 1 ? [] : lines.splice(MAX_LINES);
  if (hidden.length > 0) lines.push({ text: `and ${formatCount(hidden.length, 'more finding')}`, members: [] });
  const { model, serial, uuid, pciAddress } = findings.find((one) => one.gpu && isOwn(one))?.gpu ?? {};
  // What a group shares is looked at before any of its members.
  const acted = causes.flatMap(({ cause, members }) => (cause.kind === 'group' ? cause : [cause, ...members]));
  return {
    name,
    identity: [model, serial && `serial ${serial}`, uuid, pciAddress && `at ${pciAddress}`].flatMap((one) => one || []),
    lines,
    files: unique(findings.flatMap(({ evidence }) => evidence.stepIds)).filter(Boolean),
    actions: unique(acted.map(({ action }) => action)),
    findings,
    isFolded: isFolded || hidden.length > 0,
  };
}

/** Many subjects without one metric's result are one line. Gives those lines as a part, and the other findings. */
function foldGaps(findings: readonly SurveyFinding[]): { gaps?: PartAnswer; rest: SurveyFinding[] } {
  const isGap = ({ kind, metric, check }: SurveyFinding): boolean => kind === 'missing' && check === metric;
  const byMetric = [...groupBy(findings.filter(isGap), ({ metric }) => metric)].filter(
    ([, own]) => own.length > MAX_MEMBERS,
  );
  const folded = new Set(byMetric.flatMap(([, own]) => own));
  const rest = findings.filter((finding) => !folded.has(finding));
  if (folded.size === 0) return { rest };
  const lines = [...groupBy(byMetric, ([, own]) => `${formatCount(own.length, 'subject')}: ${namesOf(own)}`)].map(
    ([who, alike]) => ({ text: `no ${listNames(alike.map(([metric = '']) => metric))} for ${who}`, members: [] }),
  );
  const own = [...folded];
  const name = formatCount(unique(own.map(pathOfFinding)).length, 'subject');
  return {
    gaps: { name, identity: [], lines, files: [], actions: unique(own.map(({ action }) => action)), findings: own },
    rest,
  };
}

function summarize({ findings, hasJudged }: JudgedSurvey, scope: string, isWhole: boolean): string {
  if (findings.length > 0) return `${formatCount(findings.length, 'finding')} in ${scope}.`;
  if (!hasJudged) return `No findings, but no rule could judge ${scope}. That does not show health.`;
  return isWhole ? `No findings in ${scope}.` : `No findings in what was understood of ${scope}.`;
}

/** Unless `all` are wanted, long lists are folded into a line that names their parts. */
export function answerOf(survey: Survey, judged: JudgedSurvey, all: boolean, maxParts = MAX_PARTS): Answer {
  const { gaps, rest } = all ? { gaps: undefined, rest: judged.findings } : foldGaps(judged.findings);
  const causes = [...findCauses(rest)].map(([cause, members]): CauseGroup => ({ cause, members }));
  causes.sort((left, right) => rankOf(left) - rankOf(right));
  const byEffect = groupBy(
    groupBy(causes, ({ cause }) => nameOfPart(cause)),
    ([, own]) => effectOfPart(own),
  );
  let isFolded = gaps !== undefined;
  const sections = HEADINGS.flatMap(([effect, heading]): Section[] => {
    const named = byEffect.get(effect) ?? [];
    const shown = named.slice(0, all ? undefined : maxParts).map(([name, own]) => toPart(name, own, all));
    const hidden = named.slice(shown.length).map(([name]) => name);
    isFolded ||= hidden.length > 0 || shown.some((part) => part.isFolded);
    const ownGaps = effect === 'incomplete' && gaps ? [gaps] : [];
    // Two GPUs of one node with the same fault are one cause, and both need repair.
    const names = named.flatMap(([name, own]) => [
      name,
      ...own.flatMap(({ cause, members }) =>
        cause.kind === 'group' ? [] : members.filter((one) => one.effect === effect).map(nameOfPart),
      ),
    ]);
    names.push(...ownGaps.map(({ name }) => name));
    if (names.length === 0) return [];
    const more =
      hidden.length > 0
        ? `and ${formatCount(hidden.length, 'more part')}: ${listNames(hidden, 3 * MAX_NAMES)}`
        : undefined;
    return [
      { effect, headline: `${heading}: ${listNames(unique(names), MAX_NAMES)}.`, parts: [...shown, ...ownGaps], more },
    ];
  });
  const unread = describeFiles(survey.unread ?? []);
  const scope = (survey.scope ?? []).join(', and ');
  return { sections, summary: summarize(judged, scope, unread.length === 0), unread, isFolded };
}
