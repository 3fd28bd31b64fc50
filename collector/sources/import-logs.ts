import { setImmediate } from 'node:timers/promises';
import type { Imported, ImportRequest } from '../../shared/api/import-request.js';
import { groupByCause } from '../../shared/causes.js';
import { sha256Of } from '../../shared/certificates/signed-text.js';
import { compareNames, unique } from '../../shared/collections.js';
import { AirworthyError } from '../../shared/errors.js';
import type { PlacedFinding } from '../../shared/model/finding.js';
import type { CheckResult } from '../../shared/model/result.js';
import { emptyResult } from '../../shared/model/result.js';
import type { Policy } from '../../shared/model/rule.js';
import type { Subject } from '../../shared/model/subject.js';
import { resolvePolicy } from '../../shared/policy/policy.js';
import { judgeSurvey } from '../../shared/survey/judge-survey.js';
import { surveyLogs } from '../../shared/survey/log-cohorts.js';
import type { SurveyFinding } from '../../shared/survey/survey.js';
import type { Clock } from '../../shared/time/clock.js';
import type { WaveDefinition, WaveRecord } from '../../shared/waves/wave-record.js';
import type { WaveStep } from '../../shared/waves/wave-state.js';
import type { CollectorEvents } from '../collector-events.js';
import type { Store } from '../store/store.js';

type Log = ImportRequest['logs'][number];

const NOTE = 'Imported logs give findings, never a pass, a baseline or a certificate.';

/** With no check in its plan, the gate can never pass it. */
function definitionOf(logs: readonly Log[]): WaveDefinition {
  const names = unique(logs.map(({ node }) => node)).sort(compareNames);
  return {
    plan: { version: 1, name: 'imported', description: 'Logs of tools run elsewhere', checks: [] },
    policy: { version: 1, checks: {} },
    nodes: names.map((name) => ({ id: importedId(name), name })),
    options: { force: false, disruptive: false, rampSeconds: 0 },
  };
}

function stepOf(result: CheckResult): WaveStep {
  const { stepId: id, entry, attempt, nodeId } = result;
  return {
    id,
    entry,
    attempt,
    nodeIds: [nodeId],
    phase: 0,
    round: 0,
    parameters: {},
    results: [],
    witnesses: [],
    releases: [],
  };
}

/** Kept apart from joined nodes' ids: a file's name does not prove which machine wrote it. */
function importedId(id: string): string {
  return `imported-${id}`;
}

function importedSubject(subject: Subject, node: string): Subject {
  return subject.id === node || subject.id.startsWith(`${node}/`)
    ? { ...subject, id: importedId(subject.id) }
    : subject;
}

/** The survey names nodes and logs as the files do. The store knows them by its own ids. */
function importedFinding(found: SurveyFinding, stepIds: ReadonlyMap<string, string>): PlacedFinding {
  const { cohort: _cohort, attribute: _attribute, paths: _paths, move: _move, nodeIds, ...finding } = found;
  const own = nodeIds.flatMap((node) =>
    finding.evidence.stepIds.flatMap((path) => stepIds.get(`${node}\n${path}`) ?? []),
  );
  return {
    ...finding,
    subject: importedSubject(finding.subject, nodeIds[0] ?? ''),
    evidence: { stepIds: own, eventIds: [] },
    nodeIds: nodeIds.map(importedId),
  };
}

/** Judges logs as `analyze` does, and stores them as a wave that has ended: all of them or none. */
export async function importLogs(
  { store, clock, events, policy: sitePolicy }: { store: Store; clock: Clock; events: CollectorEvents; policy: Policy },
  { logs, skipped, policy }: ImportRequest,
  createdBy: string,
): Promise<Imported> {
  const contents = logs.map(({ node, format, text = '', sha256 = sha256Of(text) }) =>
    [node, format, sha256].join('\n'),
  );
  // Another policy may give other findings, so it makes another import.
  const identity = [...contents.toSorted(), ...(policy === undefined ? [] : [JSON.stringify(policy)])];
  const digest = sha256Of(identity.join('\n')).slice(0, 16);
  const stepIdOf = (index: number): string => `import-${digest}-${index}`;
  const findRepeat = (): Imported | undefined => {
    const [earlier] = store.results.find({ stepId: stepIdOf(0) });
    return earlier && { wave: store.waves.require(earlier.waveId), isRepeat: true };
  };
  const repeat = findRepeat();
  if (repeat) return repeat;

  // Judging and storing each get their own turn of the event loop, so that other work can run in between.
  await setImmediate();
  const judged = judgeSurvey(surveyLogs(logs, skipped, resolvePolicy(policy, 'policy', sitePolicy)));
  // Of a node's runs in one file, the first has the file's text.
  const stepIds = new Map(
    logs.map(({ node, path }, index) => [`${node}\n${path}`, stepIdOf(index)] as const).reverse(),
  );
  const findings = groupByCause(judged.findings.map((finding) => importedFinding(finding, stepIds)));
  await setImmediate();
  // Another request may have stored the same logs meanwhile.
  const overtaken = findRepeat();
  if (overtaken) return overtaken;

  const atMs = clock.nowMs();
  const resultOf = (waveId: string, log: Log, index: number): CheckResult => {
    const { node, path, format = 'unknown', measurements, problems, text } = log;
    const step = { id: stepIdOf(index), waveId, entry: format, check: format, attempt: 1 };
    const status = log.status === 'incomplete' ? 'cut-short' : 'completed';
    const sha256 = text === undefined ? log.sha256 : store.outputs.add(Buffer.from(text));
    const bytes = sha256 === undefined ? 0 : store.outputs.sizeOf(sha256);
    if (bytes === undefined) throw new AirworthyError('invalid-input', `the text of ${path} has not been sent whole`);
    return {
      ...emptyResult(step, { nodeId: importedId(node), status, atMs }),
      problems,
      measurements: measurements.map((one) => ({ ...one, subject: importedSubject(one.subject, node) })),
      outputs: sha256 === undefined ? [] : [{ name: path, sha256, bytes }],
    };
  };
  const wave = store.transaction(() => {
    const added = store.waves.add(
      { purpose: 'import', simulated: false, createdBy, createdAtMs: atMs },
      definitionOf(logs),
    );
    const record: WaveRecord = { ...added, state: 'done', startedAtMs: atMs, endedAtMs: atMs };
    const results = logs.map((log, index) => resultOf(record.id, log, index));
    for (const result of results) store.results.add(result);
    store.waves.saveSteps(record.id, results.map(stepOf));
    store.waves.saveOutcome(record.id, {
      reference: { cohorts: {}, majorities: {} },
      findings,
      notes: [...judged.notes, NOTE],
    });
    store.waves.update(record);
    return record;
  });
  events.emit('wave', wave);
  return { wave, isRepeat: false };
}
