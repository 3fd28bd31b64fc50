import { posix } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { CheckContext, NodeContext } from '../../../agent/checks/check-runner.js';
import { startTool } from '../../../agent/checks/find-tool.js';
import type { Command, ProcessOptions, ProcessOutcome } from '../../../agent/host/processes.js';
import { launchCommand } from '../../../agent/launcher.js';
import type { AgentSettings } from '../../../agent/settings/agent-settings.js';
import type { ProbeContext } from '../cached-lacks.js';
import { devicesOf } from '../needs.js';
import type { Lease } from './lease.js';
import { takeLease } from './lease.js';
import type { Rendezvous } from './rendezvous.js';

const INSPECTING_RUNTIMES = ['docker', 'podman', 'nerdctl'];
const HASH_DEADLINE_MS = 600_000;

export interface PinnedImage {
  digest: string;
  /** What to run, so that a tag that moves meanwhile cannot change it. */
  reference: string;
}

/** The digest itself, or a command that prints it; `undefined` where it cannot be known. */
export function digestSource({ container, image = '' }: AgentSettings['workloads']): string | Command | undefined {
  const stated = /[@#](sha256:[0-9a-f]{64})$/.exec(image)?.[1];
  if (stated) return stated;
  if (image.startsWith('/')) return { program: 'sha256sum', args: [image] };
  const at = container.findIndex((argument) => INSPECTING_RUNTIMES.includes(posix.basename(argument)));
  const [program, ...prefix] = container.slice(0, at + 1);
  return program ? { program, args: [...prefix, 'image', 'inspect', '--format', '{{.Id}}', image] } : undefined;
}

/** Finds the image's digest once for each wave, since hashing an image file takes a minute. */
export async function pinImage(context: CheckContext<unknown>): Promise<PinnedImage | undefined> {
  const { image = '' } = context.settings.workloads;
  const source = digestSource(context.settings.workloads);
  if (typeof source !== 'object') return source ? { digest: source, reference: image } : undefined;
  const key = `workload-image:${image}`;
  const known = context.wave.get<PinnedImage>(key);
  if (known) return known;
  const outcome = await context.run(source, { deadlineMs: HASH_DEADLINE_MS });
  const hash = outcome.exitCode === 0 && /^(?:sha256:)?([0-9a-f]{64})\b/m.exec(outcome.stdout)?.[1];
  if (!hash) return undefined;
  const digest = `sha256:${hash}`;
  const pinned = { digest, reference: image.startsWith('/') ? image : digest };
  context.wave.set(key, pinned);
  return pinned;
}

/** The Python sources lie beside dist/, in a clone and in an installed package alike. */
export const programsFolder = fileURLToPath(new URL('../../../../agent/workloads', import.meta.url));

interface PythonCall {
  /** A module and its flags. */
  args: string[];
  env: Record<string, string>;
  /** The folder that a container mounts to see the lease. */
  leaseFolder: string;
  image?: string;
}

function entryPoint(args: string[]): string[] {
  return [`${programsFolder}/main.py`, ...args];
}

/** Runs Python in the site's container, if there is one. No runtime passes the environment on, so `env` sets it. */
function pythonCommand({ settings }: Pick<NodeContext, 'settings'>, call: PythonCall): Command {
  const { python, container, image } = settings.workloads;
  const env = { PYTHONDONTWRITEBYTECODE: '1', ...call.env };
  const values: Record<string, string | undefined> = {
    programs: programsFolder,
    lease: call.leaseFolder,
    image: call.image ?? image,
  };
  const [program, ...prefix] = container.map((argument) =>
    argument.replace(/\{(programs|lease|image)\}/g, (placeholder, name: string) => values[name] ?? placeholder),
  );
  if (!program) return { program: python, args: entryPoint(call.args), env };
  const assignments = Object.entries(env).map(([name, value]) => `${name}=${value}`);
  return { program, args: [...prefix, 'env', ...assignments, python, ...entryPoint(call.args)] };
}

/** Runs a program that touches no GPU, and keeps no evidence. */
export async function runBriefly(node: ProbeContext, args: string[], options: ProcessOptions): Promise<ProcessOutcome> {
  const { container, env } = node.settings.workloads;
  const lease = container.length > 0 ? await takeLease(node) : undefined;
  const call = {
    args,
    env: { ...env, ...(lease && { WORKLOAD_LEASE: lease.file }) },
    leaseFolder: lease?.folder ?? '',
  };
  const outcome = await startTool(node, pythonCommand(node, call), options).outcome;
  await lease?.revoke();
  return outcome;
}

const DRIVER_PROGRAMS = fileURLToPath(new URL('../../../agent/workloads/cuda/main.js', import.meta.url));

/** These programs always run on the host, where an environment that is meant for a container could mislead them. */
export function driverCommand({ settings }: Pick<NodeContext, 'settings'>, args: string[]): Command {
  const { container, env } = settings.workloads;
  return {
    program: process.execPath,
    args: [DRIVER_PROGRAMS, ...args],
    env: { NODE_OPTIONS: '', NCCL_SOCKET_IFNAME: 'lo', ...(container.length === 0 && env) },
  };
}

export interface WorkloadCall {
  /** A module in agent/workloads. */
  program: string;
  /** Runs the program of that name in agent/workloads/cuda, which needs no Python. */
  onDriver?: boolean;
  /** By flag, without the dashes. */
  args: Record<string, string | number>;
  deadlineMs: number;
  env?: Record<string, string>;
  /** Runs it under torchrun, one rank a device. */
  rendezvous?: Rendezvous;
  /** Runs it as a job of the site's scheduler, where there is one. */
  scheduled?: boolean;
}

export function usesScheduler({ settings }: Pick<NodeContext, 'settings'>): boolean {
  const { scheduler, container } = settings.workloads;
  return scheduler && settings.launcher.kind === 'srun' && !/(^|\/)srun$/.test(container[0] ?? '');
}

function flagsOf(args: WorkloadCall['args']): string[] {
  return Object.entries(args).map(([name, value]) => `--${name}=${value}`);
}

function torchrun({ nodes, nodeRank, address, port }: Rendezvous, ranksHere: number): string[] {
  const endpoint = address.includes(':') ? `[${address}]` : address;
  return [
    'torch.distributed.run',
    ...flagsOf({ nnodes: nodes, 'node-rank': nodeRank, 'nproc-per-node': ranksHere }),
    ...flagsOf({ 'master-addr': endpoint, 'master-port': port, 'max-restarts': 0 }),
  ];
}

export async function workloadCommand(
  context: CheckContext<unknown>,
  call: WorkloadCall,
  { lease, image }: { lease?: Lease; image?: string },
): Promise<Command> {
  const { settings, step } = context;
  const { rendezvous } = call;
  const devices = devicesOf(context);
  const common = { devices: devices.map(({ name }) => name).join(','), 'stall-seconds': settings.workloads.stall };
  const program = [call.program, ...flagsOf({ ...common, ...call.args })];
  if (call.onDriver) return driverCommand(context, program);
  const command = pythonCommand(context, {
    args: rendezvous ? [...torchrun(rendezvous, devices.length), ...entryPoint(program)] : program,
    env: {
      OMP_NUM_THREADS: '1',
      ...rendezvous?.env,
      ...settings.workloads.env,
      ...call.env,
      ...(lease && { WORKLOAD_LEASE: lease.file }),
    },
    leaseFolder: lease?.folder ?? '',
    image,
  });
  if (!call.scheduled || !usesScheduler(context)) return command;
  return launchCommand(context, {
    members: step.members.slice(step.rank, step.rank + 1),
    ranksPerNode: 1,
    gpusPerNode: devices.filter(({ gpu }) => gpu).length,
    deadlineMs: call.deadlineMs,
    command,
  });
}
