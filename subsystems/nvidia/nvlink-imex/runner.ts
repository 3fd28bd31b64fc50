import { createHash } from 'node:crypto';
import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import { nodeFact, processState } from '../../../agent/checks/node-facts.js';
import { listNames } from '../../../shared/analysis/sentences.js';
import { formatCount } from '../../../shared/format.js';
import { partitionOf } from '../../../shared/model/nvlink-domain.js';
import { nodeSubject } from '../../../shared/model/subject.js';
import { lastLine } from '../../../shared/parsing/clean-output.js';
import {
  IMEX_CTL,
  type ImexMember,
  imexDomainCommand,
  imexStateCommand,
  readImexDomain,
  readImexState,
} from '../tools/nvidia-imex-ctl.js';
import { isNoTray } from '../trays.js';
import { nvlinkImex } from './check.js';

type Context = CheckContext<unknown>;

const CHANNELS = '/dev/nvidia-caps-imex-channels';
const DEADLINE_MS = 90_000;

/** Gives whether the daemon is ready. */
async function reportDaemon(context: Context): Promise<boolean> {
  const { report } = context;
  const outcome = await context.run(imexStateCommand, { deadlineMs: DEADLINE_MS, tolerant: true });
  const state = readImexState(outcome.stdout);
  if (state === 'READY') nodeFact(context, 'imex_daemon', 'ready');
  // A daemon that waits for another is not at fault itself.
  else if (state) report.incomplete('skipped', `The IMEX daemon is not ready yet: its state is ${state}.`);
  else if ((await processState(context, 'nvidia-imex')) === 'stopped') nodeFact(context, 'imex_daemon', 'stopped');
  else {
    const fix = 'Check that it runs, with IMEX_CMD_ENABLED=1 in /etc/nvidia-imex/config.cfg.';
    report.incomplete('unsupported', `The IMEX daemon does not answer (${lastLine(outcome)}). ${fix}`);
  }
  return state === 'READY';
}

/** The list names each node by an address or by a name. */
function isThisNode({ inventory, step }: Context, { host }: ImexMember): boolean {
  const addresses = [step.members[step.rank]?.address, ...inventory.nics.map(({ address }) => address)];
  return addresses.includes(host) || host.split('.')[0] === inventory.hostname.split('.')[0];
}

/**
 * A member that nobody reaches fails its own check, and counts against no other. A broken connection between two that
 * are up counts against the end that has more of them. Gives the reason where nothing can be said of this node.
 */
function reportConnections(context: Context, members: ImexMember[]): string | undefined {
  const { report } = context;
  const up = members.filter(({ id, isReady }) => isReady || members.some(({ connections }) => connections.get(id)));
  const down = members.filter((member) => !up.includes(member)).map(({ host }) => host);
  const fails = (from: ImexMember, to: ImexMember): boolean => from.connections.get(to.id) === false;
  const cutOffFrom = (one: ImexMember): ImexMember[] =>
    up.filter((other) => other !== one && (fails(one, other) || fails(other, one)));

  if (members.length < 2) return "IMEX's list of nodes holds no other tray.";
  if (up.length <= down.length) return `IMEX does not reach ${listNames(down)}, so this node may be the one cut off.`;
  if (down.length > 0) report.note(`IMEX on ${listNames(down)} cannot be reached from any tray.`);
  const self = members.find((member) => isThisNode(context, member));
  if (!self && up.some((member) => cutOffFrom(member).length > 0))
    return 'IMEX has broken connections, and its list has no known address of this node.';
  const isWhole = (one: ImexMember): boolean => up.every((other) => other === one || one.connections.has(other.id));
  if (!(self ? [self] : up).every(isWhole)) return `${IMEX_CTL} does not give all of this node's connections.`;
  const own = self ? cutOffFrom(self) : [];
  const broken = own.filter((other) => cutOffFrom(other).length <= own.length).map(({ host }) => host);
  const note = broken.length > 0 ? `It is not connected with ${listNames(broken)}.` : undefined;
  report.measure({
    metric: 'imex_broken_connections',
    subject: nodeSubject(context.nodeId),
    value: broken.length,
    note,
  });
  return undefined;
}

export const nvlinkImexRunner = defineRunner({
  descriptor: nvlinkImex,
  notApplicable: (node) =>
    isNoTray(node) ??
    (node.settings.system.imex === 'per-job' ? 'The settings declare that IMEX runs only in jobs.' : undefined),
  lacks: (node) => missingTools(node, { [IMEX_CTL]: "Install the nvidia-imex package of the driver's version." }),
  async run(context) {
    const { host, report, settings, gpus } = context;
    if (settings.system.imex === 'static') {
      const hasChannel = (await host.files.list(CHANNELS))?.some((name) => /^channel\d+$/.test(name));
      if (hasChannel || context.inventory.environment !== 'container')
        nodeFact(context, 'imex_channel', hasChannel ? 'present' : 'missing');
      else report.incomplete('unsupported', `No IMEX channel is in this container. Mount ${CHANNELS}.`);
    }
    if (!(await reportDaemon(context))) return;

    const outcome = await context.run(imexDomainCommand, { deadlineMs: DEADLINE_MS });
    const members = readImexDomain(outcome.stdout);
    if (members.length === 0) return report.incomplete('cut-short', `${IMEX_CTL} lists no node: ${lastLine(outcome)}`);
    const digest = createHash('sha256')
      .update(members.map((member) => member.host).join())
      .digest('hex');
    // The daemons know each other by their lines in the list, so it must be the same on all.
    nodeFact(context, 'imex_members', `${formatCount(members.length, 'host')} (${digest.slice(0, 8)})`, {
      cohort: gpus.map(partitionOf).find(Boolean) ?? context.nodeId,
    });
    const doubt = reportConnections(context, members);
    if (doubt) report.incomplete('skipped', doubt);
  },
});
