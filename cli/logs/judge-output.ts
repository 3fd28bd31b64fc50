import { groupBy, sum, unique } from '../../shared/collections.js';
import type { LeftOut } from '../../shared/parsing/left-out.js';
import type { ParsedEvent, ParsedOutput, Reading } from '../../shared/parsing/tool-format.js';
import { resolvePolicy } from '../../shared/policy/policy.js';
import { judgeLogEvents, judgeLogStates } from '../../shared/survey/log-states.js';
import { formats } from '../../subsystems/formats.js';
import { isKnown, type LogFile, toLog } from './measure-logs.js';
import { nameNodes } from './name-nodes.js';

const MAX_SAID = 100;

type Status = ParsedOutput['status'];

/** One run of one tool. Where there are several, each value and event has the place of its own as `section`. */
export interface JudgedSection {
  format?: string;
  host?: string;
  /** Where several files were read. */
  path?: string;
  status: Status;
  toolVersion?: string;
  problems: string[];
}

export interface JudgedOutput extends ParsedOutput, LeftOut {
  format: string;
  measurements: (Reading & { section?: number })[];
  events: (ParsedEvent & { section?: number })[];
  sections: JudgedSection[];
}

function worstOf(statuses: Status[]): Status {
  return (['fault', 'incomplete'] as const).find((status) => statuses.includes(status)) ?? 'ok';
}

/**
 * What `parse` says of tools' output: what each tool reports itself, and the rules on states and events that it
 * breaks. Gives `undefined` where no format knows any of it.
 */
export function judgeFiles(files: readonly LogFile[], policy = resolvePolicy()): JudgedOutput | undefined {
  if (!files.some(isKnown)) return undefined;
  const nodeOf = nameNodes(files);
  const runs = files.flatMap((file) => file.runs.map((run) => ({ ...run, path: file.path, node: nodeOf(file, run) })));
  const hasNodes = unique(runs.map(({ node }) => node)).length > 1;
  // Each run gets a placeholder node name, by which its findings are found. The name is then removed from the messages.
  const logs = runs.map((run, at) => toLog(`#${at}`, run.path, run));
  const findings = groupBy(
    [...logs.flatMap((log) => judgeLogEvents(policy, log, true)), ...judgeLogStates(policy, logs).findings],
    ({ nodeIds }) => nodeIds[0],
  );
  const sections = runs.map(({ format, host, node, path, status, toolVersion, problems }, at): JudgedSection => {
    const own = findings.get(`#${at}`) ?? [];
    const said = own.slice(0, MAX_SAID).map(({ message, action }) => `${message.replace(/^#\d+[:,]? /, '')} ${action}`);
    return {
      format,
      host: hasNodes ? node : host,
      path: files.length > 1 ? path : undefined,
      status: own.some(({ effect }) => effect === 'fail') ? 'fault' : status,
      toolVersion,
      problems: [...said, ...problems],
    };
  });
  const status = worstOf(sections.map((section) => section.status));
  const names = unique(runs.flatMap(({ format }) => format ?? []));
  const format = formats.find(({ name }) => names.includes(name))?.name ?? '';
  const problems = (['fault', 'incomplete', 'ok'] as const)
    .flatMap((own) => sections.filter((section) => section.status === own))
    .flatMap((section) => {
      const whose = [hasNodes && section.host, names.length > 1 && section.format].filter(Boolean).join(' ');
      return section.problems.map((problem) => (whose ? `${whose}: ${problem}` : problem));
    });
  const placed = <T>(items: T[], section: number): T[] =>
    runs.length > 1 ? items.map((item) => ({ ...item, section })) : items;
  const knownGpus = runs.flatMap((run, at) => placed(run.knownGpus ?? [], at));
  return {
    format,
    status,
    toolVersion: runs.find((run) => run.format === format)?.toolVersion,
    measurements: runs.flatMap((run, at) => placed(run.measurements, at)),
    events: runs.flatMap((run, at) => placed(run.events, at)),
    knownGpus: knownGpus.length > 0 ? knownGpus : undefined,
    problems: unique(problems).slice(0, 2 * MAX_SAID),
    sections,
    lines: sum(files.map(({ lines }) => lines)),
    unreadLines: sum(files.map(({ unreadLines }) => unreadLines)),
    thinnedValues: sum(files.map(({ thinnedValues }) => thinnedValues)),
  };
}
