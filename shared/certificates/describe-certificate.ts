import { groupBy, unique } from '../collections.js';
import { fileNameOf, formatCount, formatTime } from '../format.js';
import { splitWaived } from '../gate/judge-node.js';
import type { Order } from '../model/order.js';
import type { Waiver } from '../model/schemas.js';
import type { CertificateHead, CertificateSummary } from './certificate.js';

export function describeClearance({ clearsForProduction, simulated, productionPlan }: CertificateHead): string {
  if (clearsForProduction) return 'cleared for production';
  return `not cleared for production: ${simulated ? 'the node is SIMULATED' : `that takes the ${productionPlan} plan`}`;
}

export function describeOrder({ serial, gpuSerials, gpuModel, gpuCount, railCount, railGbps }: Order): string {
  const counted = (count: number | undefined, noun: string, kind: string | false | undefined): string | undefined =>
    count === undefined && !kind
      ? undefined
      : [count === undefined ? `${noun}s` : formatCount(count, noun), kind].filter(Boolean).join(' ');
  return [
    serial && `serial ${serial}`,
    counted(gpuCount, 'GPU', gpuModel && `of model ${gpuModel}`),
    gpuSerials && formatCount(gpuSerials.length, 'GPU serial'),
    counted(railCount, 'rail', railGbps !== undefined && `at ${railGbps} Gb/s`),
  ]
    .filter(Boolean)
    .join(', ');
}

export function describeSkip({ check, rule, by, reason, skipped }: Waiver): string {
  return `${rule && !skipped ? `${check}/${rule}` : check}, by ${by} (${reason})`;
}

function describeRetest({ retest }: CertificateHead): string[] {
  if (!retest) return [];
  const carried = [...groupBy(retest.carriedOver, ({ waveId }) => waveId)].map(
    ([waveId, own]) => `carried over from wave ${waveId}: ${own.map(({ entry }) => entry).join(', ')}`,
  );
  return [
    `of wave ${retest.firstWaveId}, whose peers it was held against`,
    ...(retest.partners.length > 0 ? [`partners: ${retest.partners.join(', ')}`] : []),
    ...(carried.length > 0 ? carried : ['the whole plan ran again']),
  ];
}

/** What is true of a certificate now. The signed file cannot know it. */
export type CertificateStanding = Pick<CertificateSummary, 'superseded' | 'successorId'>;

function describeSuperseded({ successorId }: CertificateStanding): string {
  return `none, since it is superseded${successorId ? `. The node has passed again: see ${successorId}` : ''}`;
}

/** What a reader must know before relying on a certificate, as titled lines. */
export function describeCertificate(
  head: CertificateHead,
  standing: CertificateStanding = {},
): [title: string, lines: string[]][] {
  const { id, issuedAtMs, wave, hardware, stack, waived, notApplicable, advice, changedRules } = head;
  const { skipped, accepted } = splitWaived(waived);
  const given = (...parts: (string | undefined)[]): string[] => [parts.filter(Boolean).join(', ')].filter(Boolean);
  const unknown = unique(hardware.gpus.filter(({ knownModel }) => !knownModel).map(({ name }) => name));
  const board = [hardware.vendor, hardware.product].filter(Boolean).join(' ');
  const { driver, cuda, kernel, fingerprint } = stack;
  const rows: [string, string[]][] = [
    ['Certificate', [`${id}, issued ${formatTime(issuedAtMs)}`]],
    ['Plan', [`${head.plan}, in wave ${wave.id} of ${formatCount(wave.nodeCount, 'node')}`]],
    ['Clearance', [standing.superseded ? describeSuperseded(standing) : describeClearance(head)]],
    ['Retest', describeRetest(head)],
    ['Board', given(board, hardware.serial && `serial ${hardware.serial}`)],
    [
      'GPUs',
      hardware.gpus.flatMap((gpu) =>
        given(`${gpu.index}: ${gpu.name}`, gpu.serial && `serial ${gpu.serial}`, gpu.uuid),
      ),
    ],
    ['Ordered', head.order ? [describeOrder(head.order)] : []],
    ['Unknown model', unknown.map((name) => `${name} has no limits: judged on peers, events and what it reports`)],
    [
      'Stack',
      given(
        driver && `driver ${driver}`,
        cuda && `CUDA ${cuda}`,
        `kernel ${kernel}`,
        fingerprint && `fingerprint ${fingerprint}`,
      ),
    ],
    ['Same bits', head.votes ?? []],
    ['Loose floors', head.looseFloors ?? []],
    ['Changed rules', given(...changedRules)],
    ['Skipped', skipped.map(describeSkip)],
    [
      'Waived',
      accepted.map(({ finding, waiver }) => `${finding.check}, by ${waiver.by} (${waiver.reason}): ${finding.message}`),
    ],
    ['Not applicable', notApplicable.map(({ check, reason }) => `${check}: ${reason}`)],
    ['Advice', advice.map(({ message }) => message)],
  ];
  return rows.filter(([, lines]) => lines.length > 0);
}

export function certificateFileName({ id, node }: CertificateSummary): string {
  return `${fileNameOf(node).slice(0, 70)}.${id}.json`;
}
