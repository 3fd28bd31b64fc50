import { createHash } from 'node:crypto';
import { defineRunner } from '../../../agent/checks/check-runner.js';
import { describeGpus, nodeFact, runIfInstalled, type SystemContext } from '../../../agent/checks/node-facts.js';
import type { Files } from '../../../agent/host/files.js';
import { stackCheck } from './check.js';

type VersionProbe = readonly [name: string, program: string, flag: string];

type Part = readonly [name: string, value: string | undefined, pin: string | undefined];

const NONE = 'none';
const HOST_PARTS = ['container_runtime', 'orchestrator'];
const LIBRARY_FOLDERS = [
  '/usr/local/lib',
  '/usr/local/cuda/lib64',
  '/usr/lib/x86_64-linux-gnu',
  '/usr/lib/aarch64-linux-gnu',
  '/usr/lib64',
];

// Each of these prints its version without asking a daemon.
const containerRuntimes: VersionProbe[] = [
  ['apptainer', 'apptainer', '--version'],
  ['containerd', 'containerd', '--version'],
  ['docker', 'docker', '--version'],
  ['enroot', 'enroot', 'version'],
  ['podman', 'podman', '--version'],
  ['nvidia-ctk', 'nvidia-ctk', '--version'],
];
const orchestrators: VersionProbe[] = [
  ['kubernetes', 'kubelet', '--version'],
  ['slurm', 'slurmd', '-V'],
];

/** "containerd 1.7.27, docker 28.1.1". `undefined` where one is installed and does not say its version. */
async function installedVersions(context: SystemContext, probes: VersionProbe[]): Promise<string | undefined> {
  const versions = await Promise.all(
    probes.map(async ([name, program, flag]) => {
      const answer = await runIfInstalled(context, { program, args: [flag] });
      if (!answer) return NONE;
      const version = /(?:^|\s)v?(\d+\.\d+(?:\.\d+)?)/.exec(answer.text)?.[1];
      if (!version) context.report.problem(`${program} did not give its version: ${answer.complaint}`);
      return version && `${name} ${version}`;
    }),
  );
  return versions.includes(undefined) ? undefined : versions.filter((version) => version !== NONE).join(', ') || NONE;
}

async function ncclVersion(files: Files): Promise<string> {
  for (const folder of LIBRARY_FOLDERS) {
    const path = await files.realPath(`${folder}/libnccl.so.2`);
    if (path) return /\.so\.(\d+\.\d+\.\d+)/.exec(path)?.[1] ?? 'unversioned';
  }
  return NONE;
}

async function cudaToolkitVersion(files: Files): Promise<string> {
  const manifest = (await files.read('/usr/local/cuda/version.json')) ?? '';
  const folder = await files.realPath('/usr/local/cuda');
  if (!folder) return NONE;
  const stated = /"cuda"\s*:\s*\{[^}]*"version"\s*:\s*"([\d.]+)"/.exec(manifest) ?? /cuda-([\d.]+)$/.exec(folder);
  return stated?.[1] ?? 'unversioned';
}

/** In a container, finding no runtime or orchestrator says nothing of the host, unless the site pins that there is none. */
function reportHiddenHostParts({ inventory, report }: SystemContext, parts: readonly Part[]): void {
  const unseen = parts.filter(([name, value, pin]) => HOST_PARTS.includes(name) && value === NONE && pin === undefined);
  if (inventory.environment !== 'container' || unseen.length === 0) return;
  const names = unseen.map(([name]) => name.replace('_', ' ')).join(' and ');
  const fix = 'Name its programs under `tools`, or pin "none" under `stack`.';
  report.incomplete('unsupported', `The host's ${names} cannot be seen from this container. ${fix}`);
}

export const stackRunner = defineRunner({
  descriptor: stackCheck,
  async run(context) {
    const { host, inventory, report } = context;
    const pins = context.settings.stack;
    const system = await describeGpus(context);
    if ('failure' in system) report.problem(`The driver's version cannot be read: ${system.failure}`);
    const driver = 'failure' in system ? undefined : system;
    // Certificates and pins hold the fingerprint, so these names and their order are fixed.
    const parts = [
      ['driver_version', driver?.driverVersion, pins.driver],
      ['cuda_version', driver?.cudaVersion, pins.cuda],
      ['cuda_toolkit_version', await cudaToolkitVersion(host.files), pins.cudaToolkit],
      ['nccl_version', await ncclVersion(host.files), pins.nccl],
      ['container_runtime', await installedVersions(context, containerRuntimes), pins.containerRuntime],
      ['orchestrator', await installedVersions(context, orchestrators), pins.orchestrator],
    ] as const;
    for (const [name, value, expected] of parts) nodeFact(context, name, value, { expected });
    reportHiddenHostParts(context, parts);
    nodeFact(context, 'kernel_version', inventory.kernel);
    if (parts.some(([, value]) => value === undefined)) return;

    const combination = parts.map(([name, value]) => `${name}=${value}`).join('; ');
    const fingerprint = `v1-${createHash('sha256').update(combination).digest('hex').slice(0, 16)}`;
    nodeFact(context, 'stack_fingerprint', fingerprint, { expected: pins.fingerprint, note: `It has ${combination}.` });
  },
});
