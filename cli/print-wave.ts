import { familyOf, stageTitle } from '../collector/ui/wording.js';
import type { WaveDetail, WaveStarted } from '../shared/api/views.js';
import { checksByCause } from '../shared/causes.js';
import { describeSkip } from '../shared/certificates/describe-certificate.js';
import { groupBy } from '../shared/collections.js';
import { formatCount, formatDuration, formatNumber } from '../shared/format.js';
import { describeRetests, type HandOverSummary } from '../shared/hand-over.js';
import { compressHostList } from '../shared/host-list.js';
import type { Verdict } from '../shared/model/finding.js';
import type { Skip } from '../shared/model/schemas.js';
import { describeOutcomes, NOT_RUN_NOTE, outcomesAmong, outcomeWords, totalOf } from '../shared/outcomes.js';
import { describeTimeLeft } from '../shared/time-left.js';
import type { Missing } from '../shared/waves/preview.js';
import { exitStatus } from './command.js';
import { importedMark, markOf, simulatedMark } from './marks.js';
import { printFindings } from './print-findings.js';
import { print, printTable, printWrapped, styled, type Text } from './terminal.js';

/** The worst of the verdicts decides. */
export function exitStatusOf(verdicts: readonly (Verdict | undefined)[]): number {
  if (verdicts.includes('fail')) return exitStatus.fail;
  return verdicts.length > 0 && verdicts.every((verdict) => verdict === 'pass')
    ? exitStatus.pass
    : exitStatus.incomplete;
}

export function printMissing(missing: readonly Missing[], { withNodes = true } = {}): void {
  for (const { what, fix, checks, nodes } of missing) {
    printWrapped(
      '  ',
      `${withNodes ? `${compressHostList(nodes)}: ` : ''}${what}${checks.length > 0 ? ` (for ${checks.join(', ')})` : ''}`,
    );
    printWrapped('    ', `→ ${fix}`);
  }
}

function printSkipped(skipped: readonly Skip[] = []): void {
  for (const skip of skipped) printWrapped('', `Skipped on purpose: ${describeSkip(skip)}.`);
}

export function printPreview({ preview, skipped, scope = {} }: WaveStarted): void {
  const { plan, nodes, partners, entries, expectedSeconds, peakWatts, missing } = preview;
  print(styled('bold', `Plan ${plan} on ${formatCount(nodes.length, 'node')}: `), compressHostList(nodes));
  for (const [reason, own] of groupBy(Object.entries(scope), ([, reason]) => reason)) {
    printWrapped('  ', `${compressHostList(own.map(([name]) => name))} repeats ${reason}.`);
  }
  if (partners.length > 0)
    print(`Partners in tests between nodes, not judged themselves: ${compressHostList(partners)}`);
  print();
  printTable(
    ['step', 'tests', 'runs on', 'takes about'],
    entries.map(({ stage, id, shape, seconds }) => [
      id,
      stageTitle(stage).toLowerCase(),
      shape === 'node' ? 'each node' : `${shape}s`,
      formatDuration(seconds),
    ]),
  );
  print();
  print(`Expected time: ${formatDuration(expectedSeconds)}`);
  if (peakWatts.gpus > 0) {
    print(
      `Peak power:    ${formatNumber(peakWatts.gpus / 1000)} kW in GPUs, about ${formatNumber(peakWatts.nodes / 1000)} kW in all`,
    );
  }
  printSkipped(skipped);
  if (missing.length === 0) print('Nothing is missing.');
  else print(styled('yellow', 'Missing'), ', so these nodes cannot pass:');
  printMissing(missing);
}

function printVerdicts({ nodes }: WaveDetail): void {
  const rows = (['fail', 'incomplete', 'pass'] as const).flatMap((verdict): Text[][] => {
    const alike = groupBy(
      nodes.filter((node) => node.verdict === verdict),
      ({ reasons }) => {
        const checks = checksByCause(reasons);
        return checks.length > 4 ? `${checks.slice(0, 3).join(', ')} and ${checks.length - 3} more` : checks.join(', ');
      },
    );
    return [...alike].map(([checks, own]) => [markOf(verdict), compressHostList(own.map(({ name }) => name)), checks]);
  });
  printTable(['verdict', 'nodes', 'because of'], rows);
}

function describeVerdicts({ pass, fail, incomplete }: Record<Verdict, number>): string {
  return `${pass} passed, ${fail} failed, ${incomplete} incomplete`;
}

function printHandOver(handOver: HandOverSummary): void {
  const first = handOver.waves[0]?.number;
  const counts = `${describeVerdicts(handOver.verdicts)}. \`airworthy report ${first}\` covers them all.`;
  printWrapped('', `Wave ${first} with its ${describeRetests(handOver)}: ${counts}`);
}

function printEntries({ checks }: WaveDetail): void {
  const shown = outcomesAmong(checks);
  printTable(
    ['step', ...shown.map((outcome) => outcomeWords[outcome])],
    checks.map(({ id, outcomes }) => [id, ...shown.map((outcome) => String(outcomes[outcome] ?? 0))]),
  );
}

function printChecks({ checks, waivers }: WaveDetail): void {
  const note = totalOf(checks, 'not-run') > 0 ? ` ${NOT_RUN_NOTE}` : '';
  printWrapped('', `Checks on nodes: ${describeOutcomes(checks)}.${note}`);
  for (const waiver of waivers)
    printWrapped('', `Waived on ${compressHostList(waiver.nodes)}: ${describeSkip(waiver)}.`);
}

function printImport(wave: WaveDetail, showAll: boolean): void {
  print(styled('bold', `Wave ${wave.number}: logs of ${formatCount(wave.nodeCount, 'node')}`), importedMark);
  print();
  printFindings(wave.findings, { showAll });
  print(wave.findings.length > 0 ? '' : 'No findings.');
  printLimits(wave);
}

export function printWave(wave: WaveDetail, { showAll = false } = {}): void {
  if (wave.purpose === 'import') {
    printImport(wave, showAll);
    return;
  }
  const { number, plan, state, nodeCount, verdicts, startedAtMs, endedAtMs, findings } = wave;
  const took =
    startedAtMs !== undefined && endedAtMs !== undefined
      ? ` after ${formatDuration((endedAtMs - startedAtMs) / 1000)}`
      : '';
  const left = state === 'running' ? `, ${describeTimeLeft(wave)}` : '';
  print(
    styled('bold', `Wave ${number}: plan ${plan} on ${formatCount(nodeCount, 'node')}`),
    simulatedMark(wave.simulated),
    `, ${state}${took}${left}`,
  );
  print();
  // For nodes that failed, only the failures are shown, and not their warnings or the checks that never ran.
  const failed = new Set(wave.nodes.filter(({ verdict }) => verdict === 'fail').map(({ id }) => id));
  const shown = findings.filter(
    ({ effect, nodeIds }) =>
      showAll || effect === 'fail' || nodeIds.length === 0 || !nodeIds.every((id) => failed.has(id)),
  );
  printFindings(shown, { showAll });
  if (shown.length > 0) print();
  if (endedAtMs === undefined) {
    printEntries(wave);
    return;
  }
  printVerdicts(wave);
  print();
  print(describeVerdicts(verdicts), simulatedMark(wave.simulated));
  if (wave.handOver) printHandOver(wave.handOver);
  printChecks(wave);
  printSkipped(wave.skipped);
  printLimits(wave);
}

/** What a verdict does not cover. */
export function printLimits({ notes, untested }: Pick<WaveDetail, 'notes' | 'untested'>): void {
  for (const note of notes) printWrapped('', note);
  if (untested.length > 0) printWrapped('', `Not tested by this plan: ${summarizeChecks(untested)}.`);
}

/** "gpu.dcgm, gpu.inforom" reads "gpu (dcgm, inforom)". */
export function summarizeChecks(ids: readonly string[]): string {
  return [...groupBy(ids, familyOf)]
    .map(([family, own]) => `${family} (${own.map((id) => id.slice(id.indexOf('.') + 1)).join(', ')})`)
    .join(', ');
}
