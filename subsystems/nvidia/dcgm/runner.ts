import { type CheckContext, defineRunner, type Lacks, type NodeContext } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import type { Command, ProcessOutcome } from '../../../agent/host/processes.js';
import { combinedOutput } from '../../../agent/host/processes.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import { unique } from '../../../shared/collections.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuSubject } from '../../../shared/model/subject.js';
import { sleep } from '../../../shared/time/clock.js';
import { declaresNoGpu, expectGpus, lacksForLoad } from '../../gpu/needs.js';
import type { DcgmDiagOutput } from '../tools/dcgm-diag.js';
import {
  DCGM_DISCOVERY,
  type DcgmFinding,
  dcgmDiagCommand,
  dcgmDiagFormat,
  describeDcgmFinding,
  isSetupFailure,
  readDcgmIds,
  STILL_BUSY,
} from '../tools/dcgm-diag.js';
import { burnTargeted, dcgmLevelSeconds, gpuDcgm } from './check.js';

const TARGETED_TESTS = ['targeted_stress', 'targeted_power'];

/** The tests that levels 1 to 4 each add on every supported model. DCGM's other tests depend on the model and version. */
const REQUIRED_TESTS = [[], ['memory', 'pcie'], ['diagnostic', ...TARGETED_TESTS], ['memtest']];

const DISCOVERY_MS = 60_000;
const CALM_DOWN_MS = 30_000;
/** The share of its target rate that DCGM's targeted_stress asks for by default. */
const STRESS_MIN_RATIO = 0.95;

interface Diagnostic {
  /** A level, or test names joined by commas. */
  run: string;
  parameters?: string[];
  deadlineMs: number;
  requiredTests: string[];
}

function lacksDcgm(node: NodeContext): Promise<Lacks> {
  const fix = "Install datacenter-gpu-manager from NVIDIA's CUDA repository, and start the nvidia-dcgm service.";
  return lacksForLoad(node, () => missingTools(node, { dcgmi: fix }));
}

const testsOf = (findings: DcgmFinding[]): string[] => unique(findings.map(({ test }) => test));

/** DCGM's targets are for the default power limit. At 75% of it or less, DCGM would skip targeted_power. */
function loweredTargets(gpus: GpuInfo[]): string[] {
  const lowered = gpus.flatMap(({ powerLimitWatts: watts = Infinity, defaultPowerLimitWatts, pciDeviceId }) => {
    const share = watts / (defaultPowerLimitWatts ?? gpuSpecOf(pciDeviceId)?.powerWatts ?? 0);
    return share < 1 ? { watts, share } : [];
  });
  const [lowest] = lowered.sort((left, right) => left.watts - right.watts);
  if (!lowest) return [];
  return [
    `targeted_power.target_power=${Math.floor(lowest.watts)}`,
    `targeted_stress.target_perf_min_ratio=${(STRESS_MIN_RATIO * lowest.share).toFixed(2)}`,
  ];
}

/** Runs the diagnostic on these GPUs alone, and changes DCGM's ids in its findings to the driver's indexes. */
async function runDiagnostic(
  context: CheckContext<unknown>,
  gpus: GpuInfo[],
  { run, parameters = [], deadlineMs, requiredTests }: Diagnostic,
): Promise<(DcgmDiagOutput & Pick<ProcessOutcome, 'exitCode'>) | undefined> {
  const discovery = await context.run(DCGM_DISCOVERY, { deadlineMs: DISCOVERY_MS });
  const known = readDcgmIds(discovery.stdout);
  const ids = gpus.flatMap(({ uuid }) => known.get(uuid) ?? []);
  if (ids.length < Math.max(1, gpus.length)) {
    const said = combinedOutput(discovery).match(/^Error.*/m)?.[0] ?? 'see dcgmi discovery -l';
    context.report.incomplete('unsupported', `DCGM lists ${ids.length} of these ${gpus.length} GPUs: ${said}`);
    return undefined;
  }
  const ask = async (command: Command) => {
    const outcome = await context.run(command, { deadlineMs });
    if (outcome.ending === 'timed-out') return undefined;
    const output = dcgmDiagFormat.parse(combinedOutput(outcome));
    const findings = output.findings.flatMap((finding) => {
      const gpu = gpus[ids.indexOf(finding.gpu ?? -1)];
      return gpu || finding.gpu === undefined ? { ...finding, gpu: gpu?.index } : [];
    });
    return { ...output, findings, exitCode: outcome.exitCode };
  };
  const targets = requiredTests.includes('targeted_power') ? loweredTargets(gpus) : [];
  const first = await ask(dcgmDiagCommand(run, ids, [...parameters, ...targets]));
  const hasBusyError = ({ warnings }: DcgmFinding): boolean => warnings.some(({ message }) => STILL_BUSY.test(message));
  const [test] = testsOf(first?.findings.filter((finding) => hasBusyError(finding) && isSetupFailure(finding)) ?? []);
  if (!first || !test) return first;

  context.report.note(`DCGM's ${test} test found the memory still busy from the test before it, and ran again alone.`);
  await sleep(context.clock, CALM_DOWN_MS, context.signal);
  const again = await ask(dcgmDiagCommand(test, ids));
  if (!again?.findings.some((finding) => finding.test === test)) return first;
  return { ...again, findings: [...first.findings.filter((finding) => finding.test !== test), ...again.findings] };
}

async function diagnose(context: CheckContext<unknown>, diagnostic: Diagnostic): Promise<void> {
  const { report } = context;
  const gpus = await expectGpus(context);
  const output = await runDiagnostic(context, gpus, diagnostic);
  if (!output) return;
  const { status, findings, problems, toolVersion, exitCode } = output;
  const conditions = { tool: 'dcgmi', toolVersion };
  const failures = findings.filter((finding) => finding.status === 'fail');
  const setupFailure = failures.find(isSetupFailure);
  if (setupFailure)
    report.incomplete('unsupported', `A fault of set-up, not of hardware: ${describeDcgmFinding(setupFailure)}`);
  else if (status === 'incomplete') report.incomplete('cut-short', `dcgmi: ${problems[0]}`);
  else if (status === 'ok' && exitCode !== 0) report.incomplete('cut-short', `dcgmi ended with status ${exitCode}.`);

  for (const gpu of gpus) {
    const subject = gpuSubject(gpu);
    const own = findings.filter((finding) => finding.gpu === undefined || finding.gpu === gpu.index);
    if (own.length === 0) continue;
    const failed = own.filter((finding) => finding.status === 'fail' && !isSetupFailure(finding));
    const said = failed.slice(0, 3).map(describeDcgmFinding).join('; ');
    report.measure({
      metric: 'dcgm_failed_tests',
      subject,
      value: testsOf(failed).length,
      conditions,
      note: said || undefined,
    });
    const ran = testsOf(own.filter((finding) => finding.status !== 'skip'));
    const missing = diagnostic.requiredTests.filter((test) => !ran.includes(test));
    const note = missing.length > 0 ? `Not run: ${missing.join(', ')}.` : undefined;
    if (!setupFailure)
      report.measure({ metric: 'dcgm_missing_tests', subject, value: missing.length, conditions, note });
  }
  const skipped = testsOf(findings.filter((finding) => finding.status === 'skip'));
  if (skipped.length > 0) report.note(`DCGM skipped: ${skipped.join(', ')}.`);
  for (const finding of findings) if (finding.status === 'warn') report.note(describeDcgmFinding(finding));
}

export const dcgmRunner = defineRunner({
  descriptor: gpuDcgm,
  notApplicable: declaresNoGpu,
  lacks: lacksDcgm,
  run(context) {
    const { level } = context.parameters;
    return diagnose(context, {
      run: String(level),
      deadlineMs: (3 * dcgmLevelSeconds(level) + 240) * 1000,
      requiredTests: REQUIRED_TESTS.slice(0, level).flat(),
    });
  },
});

export const burnTargetedRunner = defineRunner({
  descriptor: burnTargeted,
  notApplicable: declaresNoGpu,
  lacks: lacksDcgm,
  run(context) {
    const seconds = Math.ceil(context.parameters.duration);
    const durations = TARGETED_TESTS.map((test) => `${test}.test_duration=${seconds}`);
    return diagnose(context, {
      run: TARGETED_TESTS.join(','),
      parameters: durations,
      deadlineMs: (3 * seconds + 540) * 1000,
      requiredTests: TARGETED_TESTS,
    });
  },
});
