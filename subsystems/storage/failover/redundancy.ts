import { posix } from 'node:path';
import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { NET_DEVICES, readAttribute } from '../../../agent/host/files.js';
import { AirworthyError } from '../../../shared/errors.js';
import type { NamedMount, Scratch } from '../scratch.js';
import { isLivePath, nvmeSubsysCommand, nvmeSubsysFormat } from '../tools/nvme-subsys.js';

const DEADLINE_MS = 60_000;
const MIN_PATHS = 2;

interface Paths {
  /** Connected, whether in use or on standby. */
  connected: number;
  usable: number;
  listed: number;
}

/** The block devices at the bottom of a volume: through partitions, LVM and RAID, but not through multipath. */
async function lowestDevices(context: CheckContext<unknown>, name: string): Promise<string[]> {
  const { files } = context.host;
  const folder = `/sys/class/block/${name}`;
  if (await files.read(`${folder}/partition`))
    return lowestDevices(context, posix.basename(posix.dirname((await files.realPath(folder)) ?? '')));
  const slaves = (await files.list(`${folder}/slaves`)) ?? [];
  if (slaves.length === 0 || (await files.read(`${folder}/dm/uuid`))?.startsWith('mpath-')) return [name];
  return (await Promise.all(slaves.map((slave) => lowestDevices(context, slave)))).flat();
}

async function pathsOfDevice(context: CheckContext<unknown>, name: string): Promise<Paths | undefined> {
  const { files } = context.host;
  if (name.startsWith('nvme')) {
    const { stdout, stderr } = await context.run(nvmeSubsysCommand(`/dev/${name}`), { deadlineMs: DEADLINE_MS });
    const { subsystems, status, problems } = nvmeSubsysFormat.parse(stdout);
    if (status === 'incomplete')
      throw new AirworthyError('unavailable', `nvme list-subsys: ${stderr.trim() || problems[0]}`);
    const paths = subsystems.flatMap((subsystem) => subsystem.paths);
    return {
      listed: paths.length,
      connected: paths.filter(({ state }) => state === 'live').length,
      usable: paths.filter(isLivePath).length,
    };
  }
  const slaves = (await files.list(`/sys/class/block/${name}/slaves`)) ?? [];
  const states = await Promise.all(slaves.map((slave) => files.read(`/sys/class/block/${slave}/device/state`)));
  const connected = states.filter((state) => /^(?:running|live)/.test(state ?? '')).length;
  return slaves.length > 0 ? { listed: slaves.length, connected, usable: connected } : undefined;
}

/** Whether a mount can lose a path now. It remembers each device's paths, since a lost one may drop off the list. */
export class Redundancy {
  private readonly wanted = new Map<string, number>();

  constructor(
    private readonly context: CheckContext<unknown>,
    private readonly scratch: Scratch,
    private readonly mount: NamedMount,
  ) {}

  /** What is wrong, if anything. Throws where nothing can tell. */
  async fault(): Promise<string | undefined> {
    const { context, scratch, mount } = this;
    const source = scratch.mounted?.source ?? '';
    const device = source.startsWith('/dev/')
      ? posix.basename((await context.host.files.realPath(source)) ?? source)
      : undefined;
    for (const name of device ? await lowestDevices(context, device) : []) {
      const paths = await pathsOfDevice(context, name);
      if (!paths) continue;
      const wanted = Math.max(mount.paths ?? MIN_PATHS, paths.listed, this.wanted.get(name) ?? 0);
      this.wanted.set(name, wanted);
      if (paths.connected < wanted) return `${name} has ${paths.connected} of ${wanted} paths.`;
      if (paths.usable === 0) return `No path of ${name} can reach its namespace.`;
    }

    const { health, links } = context.settings.storage.failover;
    for (const link of links) {
      if ((await readAttribute(context.host.files, `${NET_DEVICES}/${link}/carrier`)) !== '1')
        return `${link} has no carrier.`;
    }
    const [program, ...args] = health ?? [];
    if (program) {
      const { exitCode, stdout, stderr } = await context.run({ program, args }, { deadlineMs: DEADLINE_MS });
      return exitCode === 0
        ? undefined
        : `The health command failed: ${`${stderr}${stdout}`.trim().slice(0, 200) || exitCode}`;
    }
    if (this.wanted.size > 0) return undefined;
    throw new AirworthyError(
      'unavailable',
      `The paths to ${mount.name} cannot be seen from the node: set storage.failover.health.`,
    );
  }
}
