import { isDeepStrictEqual } from 'node:util';
import { checks } from '../shared/catalogue.js';
import type { CheckDescriptor } from '../shared/checks/descriptor.js';
import { AirworthyError, suggest } from '../shared/errors.js';
import { parseDocument } from '../shared/parse-document.js';
import { type Plan, type PlanInput, resolvePlan } from '../shared/plans/plan.js';
import { burnSchema } from '../shared/time/duration.js';

type Entry = PlanInput['checks'][number];

const MAX_BURN_SEGMENT_SECONDS = 12 * 3600;

const plain = (...ids: string[]): Entry[] => ids.map((check) => ({ check }));
const each = (parameters: Entry['parameters'], ...ids: string[]): Entry[] =>
  ids.map((check) => ({ check, parameters }));
/** Quick checks of the node's present state, which every retest runs again. */
const fresh = (...ids: string[]): Entry[] => ids.map((check) => ({ check, retest: 'always' }));
/** These checks read the errors that the burn provoked, so they come last and need the burn. */
const afterLoad = (...ids: string[]): Entry[] =>
  ids.map((check) => ({ check, retest: 'always', needs: ['burn.sustained'] }));
/** For plans that must work without root or in a container: what cannot be read is listed, and does not stop a pass. */
const listingUnseen = (...entries: Entry[]): Entry[] =>
  entries.map((entry) => ({ ...entry, parameters: { ...entry.parameters, unseen: 'listed' } }));
/** Like `listingUnseen`, but judged by the collector, so that it also holds for an agent that lacks the check or its parameters. */
const whereSupported = (...entries: Entry[]): Entry[] => entries.map((entry) => ({ ...entry, unsupported: 'listed' }));
const again = (entries: Entry[]): Entry[] => entries.map((entry) => ({ ...entry, id: `${entry.check}.after-burn` }));

const FIO = ['storage.sequential-read', 'storage.sequential-write', 'storage.random-iops', 'storage.latency'];
const gpuBandwidths = plain('gpu.pcie', 'gpu.hbm-bandwidth', 'nvlink.matrix', 'nvlink.collectives');
const corruption: Entry = { check: 'gpu.corruption' };
/** Without NCCL the collectives end `unsupported`, and the exchange that ran in their place is judged. */
const bandwidthsWithoutNccl = gpuBandwidths.flatMap((entry) =>
  entry.check === 'nvlink.collectives' ? whereSupported(entry) : entry,
);
const soak: Entry = { check: 'burn.thermal-soak', needs: ['burn.sustained'] };

const configuration = fresh(
  'system.driver',
  'system.firmware',
  'system.stack',
  'system.config',
  'gpu.enumeration',
  'nvlink.domain',
  'nvlink.imex',
  'gpu.inforom',
);

function nodeHealth(dcgmLevel: number): Entry[] {
  return [
    ...plain(
      'observability.telemetry',
      'observability.scrape',
      'observability.alerting',
      'ethernet.dns',
      'storage.devices',
    ),
    { check: 'fabric.ports', id: 'fabric.ports.before-load' },
    { check: 'fabric.switches', id: 'fabric.switches.before-load' },
    ...gpuBandwidths,
    { check: 'gpu.memory-sweep' },
    corruption,
    { check: 'gpu.dcgm', parameters: { level: dcgmLevel } },
    ...plain(...FIO),
  ];
}

/** The matrix comes first, so that the tray which it names does not slow its rack's collectives. */
const acrossTrays = plain('nvlink.domain-matrix', 'nvlink.domain-collectives');
const interconnect = plain(
  'ethernet.throughput',
  'fabric.ping',
  'fabric.bandwidth',
  'fabric.gpudirect',
  'fabric.isolation',
  'fabric.collectives',
);
const training = plain('training.mfu', 'training.recovery');
const sharedStorage = plain(
  'gds.affinity',
  'gds.throughput',
  'storage.scaling',
  'storage.mixed',
  'storage.metadata',
  'storage.congestion',
  'storage.failover',
  'storage.dataloader',
);
/** Its error rates cover all traffic so far, so it runs after the load. Agents of the first release do not have it. */
const linkQuality = whereSupported(...fresh('fabric.link-quality'));
const errorsOverTheWave = [
  ...fresh('fabric.switches', 'ethernet.link', 'fabric.ports', 'nvlink.topology'),
  ...linkQuality,
  { check: 'nvlink.switch', needs: ['nvlink.matrix'] },
  ...afterLoad('gpu.ecc', 'gpu.xid', 'system.host-errors'),
];

/** A long burn is cut into equal segments with full-scale collectives between, so that the fabric is loaded too. */
function burn(seconds: number): Entry[] {
  const count = Math.ceil(seconds / MAX_BURN_SEGMENT_SECONDS);
  const parameters = { duration: Math.ceil(seconds / count), hostLoad: 'required' };
  if (count === 1) return [{ check: 'burn.sustained', parameters }, soak];
  const segments = Array.from({ length: count }, (_, index): Entry[] => [
    ...(index > 0 ? [{ check: 'fabric.collectives', id: `fabric.collectives.in-burn-${index}` }] : []),
    { check: 'burn.sustained', id: `burn.sustained.${index + 1}`, parameters, needs: ['burn.sustained'] },
  ]);
  return [...segments.flat(), soak];
}

/** The checks of a stage that the acceptance plan does not name. */
type Others = (stage: CheckDescriptor['stage']) => Entry[];

function standardChecks(burnSeconds: number, others: Others): Entry[] {
  return [...throughTheBurn(3, burnSeconds, others), ...training, ...others(4), ...errorsOverTheWave];
}

function acceptanceChecks(burnSeconds: number, others: Others): Entry[] {
  return [
    ...throughTheBurn(4, burnSeconds, others),
    ...again([...gpuBandwidths, corruption, ...acrossTrays, ...plain('fabric.bandwidth', 'fabric.collectives')]),
    ...training,
    ...others(4),
    ...sharedStorage,
    ...others(5),
    ...errorsOverTheWave,
  ];
}

function throughTheBurn(dcgmLevel: number, burnSeconds: number, others: Others): Entry[] {
  return [
    ...configuration,
    ...others(1),
    ...nodeHealth(dcgmLevel),
    ...others(2),
    ...acrossTrays,
    ...interconnect,
    ...others(3),
    ...burn(burnSeconds),
    ...plain('burn.targeted', 'burn.pulse'),
  ];
}

/** Places a check that has no place by name at the end of its stage. Stage 1 is repeated in every retest. */
function byStage(admits: (check: CheckDescriptor) => boolean = () => true): Others {
  const named = new Set(acceptanceChecks(1, () => []).map(({ check }) => check));
  const others = [...checks.values()].filter(
    (check) => !named.has(check.id) && !check.fromInventory && !check.optIn && admits(check),
  );
  return (stage) => {
    const ids = others.filter((check) => check.stage === stage).map(({ id }) => id);
    return stage === 1 ? fresh(...ids) : plain(...ids);
  };
}

const plans: Record<string, (burnSeconds?: number) => Omit<PlanInput, 'name'>> = {
  host: () => ({
    description: 'What needs no GPU',
    checks: [
      ...listingUnseen(...fresh('ethernet.link')),
      ...each({ duration: 2, size: '64MiB', scratch: true }, ...FIO),
      ...whereSupported(...fresh('system.host-errors')),
    ],
  }),
  prolog: () => ({
    description: 'Passive GPU, port and host health, before a job',
    checks: [
      ...listingUnseen(
        ...fresh('gpu.enumeration', 'fabric.ports', 'gpu.ecc'),
        ...each({ rates: false }, 'nvlink.topology'),
        ...each({ earlier: '24h' }, 'gpu.xid'),
      ),
      ...whereSupported(...fresh('system.host-errors')),
    ],
  }),
  quick: (burnSeconds = 300) => ({
    description: "The GPUs' bandwidths, errors and a short burn",
    checks: [
      ...listingUnseen(...fresh('gpu.enumeration')),
      ...bandwidthsWithoutNccl,
      ...whereSupported(corruption),
      { check: 'burn.sustained', parameters: { duration: burnSeconds, hostLoad: 'optional' } },
      { ...soak, parameters: { bmc: 'optional' } },
      ...listingUnseen(...fresh('nvlink.topology'), ...afterLoad('gpu.ecc', 'gpu.xid')),
      ...whereSupported(...afterLoad('system.host-errors')),
    ],
  }),
  recheck: (burnSeconds = 600) => ({
    description: "A baseline's measurements again, on an idle node",
    checks: [
      ...listingUnseen(...fresh('gpu.enumeration')),
      ...bandwidthsWithoutNccl,
      ...whereSupported(corruption),
      ...plain('fabric.bandwidth'),
      { check: 'burn.sustained', parameters: { duration: burnSeconds, hostLoad: 'optional' } },
      { ...soak, parameters: { bmc: 'optional' } },
      ...listingUnseen(...fresh('fabric.ports', 'nvlink.topology'), ...afterLoad('gpu.ecc', 'gpu.xid')),
      ...whereSupported(...afterLoad('system.host-errors')),
    ],
  }),
  storage: () => ({ description: 'Shared storage', checks: [...sharedStorage, ...byStage()(5)] }),
  standard: (burnSeconds = 35 * 60) => ({
    description: 'Configuration, hardware, interconnect and load',
    checks: standardChecks(
      burnSeconds,
      byStage(({ disruptive }) => !disruptive),
    ),
  }),
  acceptance: (burnSeconds = 48 * 3600) => ({
    description: 'Everything, with a long burn and bandwidths before and after it',
    checks: acceptanceChecks(burnSeconds, byStage()),
  }),
};

export const builtInPlanNames: readonly string[] = Object.keys(plans);

const MIN_ACCEPTANCE_BURN_SECONDS = 48 * 3600;

export function builtInPlan(name: string, burnSeconds?: number): PlanInput {
  const build = Object.hasOwn(plans, name) ? plans[name] : undefined;
  const refuse = (problem: string): never => {
    throw new AirworthyError('invalid-input', problem);
  };
  if (!build)
    return refuse(
      `there is no plan "${name}"${suggest(name, builtInPlanNames) || `; there are ${builtInPlanNames.join(', ')}`}`,
    );
  parseDocument(burnSchema.optional(), burnSeconds, 'the burn');
  if (name === 'acceptance' && burnSeconds !== undefined && burnSeconds < MIN_ACCEPTANCE_BURN_SECONDS) {
    refuse('acceptance burns for 48 h or more. For less, use --plan standard, or a plan of your own');
  }
  const plan = build(burnSeconds);
  if (burnSeconds !== undefined && !plan.checks.some(({ check }) => check === 'burn.sustained'))
    refuse(`the ${name} plan has no burn`);
  return { version: 1, name, ...plan };
}

/** A site's own plan. A verdict and a certificate go by the plan's name, so the name must mean one thing. */
export function resolveOwnPlan(document: unknown, source = 'plan'): Plan {
  const plan = resolvePlan(document, source);
  const { name, checks } = plan;
  if (!builtInPlanNames.includes(name) || isDeepStrictEqual(checks, resolvePlan(builtInPlan(name)).checks)) return plan;
  throw new AirworthyError(
    'invalid-input',
    `${source}: this plan differs from the built-in "${name}": give it a name of its own`,
  );
}
