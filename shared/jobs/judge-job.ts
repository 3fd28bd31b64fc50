import { groupBy, sum, unique } from '../collections.js';
import { formatCount, formatDuration, formatNumber, formatPercent } from '../format.js';
import { compressHostList } from '../host-list.js';
import { describeSubject } from '../model/subject.js';
import { HOUR_MS } from '../units.js';
import type { Fault, Hardware } from './evidence.js';
import { hasFailed, isSameHost, type Job, overlaps, stemOf } from './job.js';
import type { JobLog, LogError } from './job-log.js';
import type { JobReport } from './job-report.js';
import { holds, type Link, linkFaults, type Place, SHARED_NODE, type Situation } from './link-faults.js';

const MAX_EVIDENCE = 20;
const MAX_NOTES = 10;

export interface JobContext {
  hardware: Hardware;
  nowMs: number;
  /** The runs of the job's group. */
  group?: readonly Job[];
  log?: JobLog;
}

type Attribution = Omit<JobReport, 'job' | 'unwatched' | 'firstCause'>;

function placesOf(job: Job, { group = [], hardware, log }: JobContext): (Place & { hosts: string[] })[] {
  const others = group.filter(
    (other) => other.id !== job.id && overlaps(other, job.startMs ?? 0, job.endMs ?? Number.POSITIVE_INFINITY),
  );
  const logged = [...(log?.hosts.keys() ?? [])];
  return [job, ...others].flatMap((one) =>
    one.nodes.map((node) => {
      // In a pod, the host's name is the pod's.
      const names = log ? [node, hardware.hostOf(node), stemOf(one.id)] : [];
      const hosts = logged.filter((host) => names.some((name) => isSameHost(host, name)));
      return { node, job: one, hosts, addresses: hosts.flatMap((host) => log?.hosts.get(host) ?? []) };
    }),
  );
}

/** The GPU-hours at stake, with a sentence that shows how they were counted. */
function stakeOf(
  job: Job,
  hardware: Hardware,
  durationMs: number,
  what: string,
  share = 1,
): Pick<JobReport, 'gpuHours' | 'counted'> {
  const ofNodes = job.nodes.map((node) => hardware.gpusOf(node).length);
  const gpus = job.gpus ?? (ofNodes.includes(0) ? undefined : sum(ofNodes));
  const time = formatDuration(durationMs / 1000);
  if (gpus === undefined)
    return { counted: `Its GPUs are not known. It had ${formatCount(job.nodes.length, 'node')} for ${time}.` };
  const assumed = job.gpus === undefined ? " (all of its nodes', as the scheduler does not count them)" : '';
  return {
    gpuHours: (gpus * durationMs * share) / HOUR_MS,
    counted: `${formatCount(gpus, 'GPU')}${assumed} × ${time} ${what}`,
  };
}

function lossOf({ job, hardware }: Situation, ending: Link['ending'], faultMs: number | undefined, nowMs: number) {
  const { startMs, endMs = nowMs } = ending ?? job;
  if (startMs === undefined) return {};
  const isStep = ending !== undefined && ending !== job;
  const span = isStep ? `of step ${ending.id}` : ending ? 'from its start to its end' : 'since its start';
  const hungMs = faultMs === undefined || faultMs < startMs ? 0 : endMs - faultMs;
  const hung = hungMs >= 60_000 ? `, of which ${formatDuration(hungMs / 1000)} came after the fault` : '';
  return stakeOf(job, hardware, endMs - startMs, `${span}${hung}. Work that a checkpoint saved is not lost.`);
}

function suspectOf({ node, subject, action }: Fault): NonNullable<JobReport['suspect']> {
  const gpu = subject.kind === 'gpu' && subject.slot !== undefined ? Number(subject.slot) : undefined;
  return { node, gpu, part: describeSubject(node, subject), action };
}

function judgeLinks(situation: Situation, links: Link[], nowMs: number): Attribution | undefined {
  const [first] = links;
  if (!first) return undefined;
  const { job } = situation;
  const { fault, doubts, ending, node } = first;
  const suspect = suspectOf(fault);
  const what = ending === job ? 'ended it' : `ended its step ${ending?.id}`;
  const summary = ending
    ? `A fault of ${suspect.part} ${doubts.length > 0 ? 'may have' : 'most likely'} ${what}.`
    : `It still runs after a fatal fault of ${suspect.part}, and may be hung.`;
  return {
    impact: ending ? 'ended' : 'hit',
    confidence: doubts.length > 0 ? 'possible' : 'likely',
    suspect,
    summary,
    evidence: links.map((link) => link.fault),
    notes: [
      ...doubts,
      ...(job.nodes.includes(node) ? [] : [`Another job of its group, ${job.group}, ran on ${node}.`]),
    ],
    ...lossOf(situation, ending, fault.fromMs, nowMs),
  };
}

/** Some errors in a log come only from hardware, such as an uncorrectable ECC error. */
function judgeLogAlone(situation: Situation, faultyHosts: number, nowMs: number): Attribution | undefined {
  const { job, places, firstCause, hardware } = situation;
  if (firstCause?.kind !== 'hardware' || !(hasFailed(job) || /timed-out|cancelled|requeued/.test(job.outcome)))
    return undefined;
  const { host: node, pciAddress, port, rank } = firstCause;
  const gpu = port
    ? undefined
    : hardware.gpusOf(node ?? '').find((one) => pciAddress && one.pciAddress === pciAddress)?.index;
  const label = port ?? (gpu === undefined ? pciAddress && `GPU at ${pciAddress}` : `GPU ${gpu}`);
  const part = [node, label].filter(Boolean).join(' ');
  const doubts = [
    /nvlink/i.test(firstCause.message) &&
      "A failure of the GPU at the link's other end, or a bad access by the program, reads the same.",
    faultyHosts > 1 &&
      `${formatNumber(faultyHosts)} nodes report such an error, so they may share a cause, such as the driver.`,
    node !== undefined &&
      !places.some((place) => place.node === node) &&
      `${node} is none of the job's nodes, so the log may be another job's.`,
  ].filter((doubt) => doubt !== false);
  const where = node ? part : rank === undefined ? 'one of its nodes' : `the GPU of rank ${rank}`;
  const action = "Read the node's kernel log, and burn it in again before it takes work.";
  return {
    impact: 'ended',
    confidence: doubts.length > 0 ? 'possible' : 'likely',
    suspect: node === undefined ? undefined : { node, gpu, part, action },
    summary: `A fault of ${where} ${doubts.length > 0 ? 'may have' : 'most likely'} ended it, by its own log.`,
    evidence: [],
    notes: [...doubts, ...(node ? [] : ['The log does not say which node that is. With NCCL_DEBUG=INFO it would.'])],
    ...lossOf(situation, job, undefined, nowMs),
  };
}

function judgeSlowing({ job, places, hardware }: Situation, nowMs: number): Attribution | undefined {
  const { startMs, endMs = nowMs } = job;
  if (startMs === undefined || job.gpus === 0) return undefined;
  const spans = places
    .flatMap((place) =>
      hardware.faultsOn(place.node).flatMap((fault) => {
        if (fault.harm !== 'slows' || fault.fromMs === undefined) return [];
        const fromMs = Math.max(startMs, fault.fromMs - (fault.lagMs ?? 0));
        const toMs = Math.min(endMs, fault.toMs ?? nowMs);
        const isHeld = holds(place, fault, hardware);
        return fault.fromMs < endMs && fromMs < toMs && isHeld !== false ? { fault, fromMs, toMs, isHeld } : [];
      }),
    )
    .sort((left, right) => left.fromMs - right.fromMs);
  const ranked = spans.toSorted(
    (left, right) =>
      Number(!left.isHeld) - Number(!right.isHeld) || right.toMs - right.fromMs - (left.toMs - left.fromMs),
  );
  const [longest] = ranked;
  if (!longest) return undefined;
  let [slowMs, coveredMs] = [0, startMs];
  for (const { fromMs, toMs } of spans) {
    slowMs += Math.max(0, toMs - Math.max(fromMs, coveredMs));
    coveredMs = Math.max(coveredMs, toMs);
  }
  const suspect = suspectOf(longest.fault);
  const share = spans.reduce((most, { fault }) => Math.max(most, fault.lostShare ?? 1), 0);
  const what =
    share < 1
      ? `beside the slow part × the ${formatPercent(share)} by which it is slow. Its other GPUs wait for that part.`
      : 'beside the slow part, which its other GPUs wait for. Only a share of that is lost.';
  return {
    impact: 'slowed',
    confidence: longest.isHeld ? 'likely' : 'possible',
    suspect,
    summary: `${suspect.part} ${longest.isHeld ? 'most likely' : 'may have'} slowed it.`,
    evidence: ranked.map(({ fault }) => fault),
    notes: [
      ...(longest.isHeld ? [] : [SHARED_NODE]),
      ...(hasFailed(job) ? ['No hardware evidence explains why it failed.'] : []),
    ],
    ...stakeOf(job, hardware, slowMs, what, share),
  };
}

function judgeUnharmed({ job, firstCause }: Situation, unwatched: string[]): Attribution {
  const lost = job.failedNode ?? (firstCause?.kind === 'node' ? firstCause.host : undefined);
  const sentences = [
    firstCause?.kind === 'program' && "Its first error is the program's own.",
    job.outcome === 'out-of-memory' && 'It ran out of memory.',
    job.outcome === 'node-failed' && `The scheduler lost ${lost ?? 'one of its nodes'}, and does not say why.`,
    job.nodes.length > 0 && unwatched.length === job.nodes.length
      ? 'There is no hardware evidence either way, so no part is accused.'
      : 'There is no evidence of a hardware fault, so no part is accused.',
  ];
  return { impact: 'none', summary: sentences.filter(Boolean).join(' '), evidence: [], notes: [] };
}

/** What the hardware did to one run of a job. Without hardware evidence it names no part. */
export function judgeJob(job: Job, context: JobContext): JobReport {
  const { hardware, nowMs, log } = context;
  const places = placesOf(job, context);
  // A container has its own host name, so an error in a job of one node is put down to that node. A job that is known
  // only from its log may have more nodes than it shows.
  const sole = places.length === 1 && job.startMs !== undefined ? job.nodes[0] : undefined;
  const nodeOf = ({ host }: LogError): string | undefined =>
    places.find(({ hosts }) => hosts.includes(host ?? ''))?.node ??
    (host && hardware.leastGpusOf(host) > 0 ? host : (sole ?? host));
  const firstCause = log?.firstCause && { ...log.firstCause, host: nodeOf(log.firstCause) };
  const situation = { job, places, hardware, firstCause };
  const unwatched = job.nodes.filter((node) => !hardware.wasWatched(node, job.startMs && (job.endMs ?? nowMs)));
  const { links, notes } = linkFaults(situation);
  const [ofLinks, ofLog] = [
    judgeLinks(situation, links, nowMs),
    judgeLogAlone(situation, log?.faultyHosts ?? 0, nowMs),
  ];
  // A doubtful fault on another node does not outweigh what the job itself saw.
  const isLogSurer = ofLog?.confidence === 'likely' && ofLinks?.confidence === 'possible' && !links[0]?.isConfirmed;
  const judged =
    (isLogSurer ? ofLog : (ofLinks ?? ofLog)) ?? judgeSlowing(situation, nowMs) ?? judgeUnharmed(situation, unwatched);
  const waiting = log?.waitingRanks ?? 0;
  const said = [
    ...judged.notes,
    waiting > 0 &&
      `${formatNumber(waiting)} ${waiting === 1 ? 'rank' : 'ranks'} only waited for another, or lost touch with it.`,
    log && !firstCause && 'Its log holds no error that Airworthy knows.',
    unwatched.length > 0 &&
      judged.confidence !== 'likely' &&
      `Nothing shows the state of ${compressHostList(unwatched)} at the time.`,
    ...unique(notes).slice(0, MAX_NOTES),
  ];
  const alike = groupBy(judged.evidence, ({ node, message }) => `${node} ${message}`);
  return {
    job,
    ...judged,
    evidence: [...alike.values()].flatMap((same) => same.slice(0, 1)).slice(0, MAX_EVIDENCE),
    firstCause,
    notes: said.filter((note) => typeof note === 'string'),
    unwatched,
  };
}
