import { createHash } from 'node:crypto';
import { hostname, networkInterfaces, release, totalmem } from 'node:os';
import { fileURLToPath } from 'node:url';
import { compareNames } from '../../../shared/collections.js';
import type { HostInventory, NicInfo } from '../../../shared/model/inventory.js';
import { parseJson } from '../../../shared/parsing/find-json.js';
import { type Files, filled, NET_DEVICES } from '../files.js';
import type { Processes } from '../processes.js';
import type { BoardReport } from './inventory-child.js';

const BOARD_DEADLINE_MS = 5000;

async function readBoard(processes: Processes): Promise<BoardReport> {
  const args = [fileURLToPath(new URL('./inventory-child.js', import.meta.url))];
  const { stdout } = await processes.start({ program: process.execPath, args }, { deadlineMs: BOARD_DEADLINE_MS })
    .outcome;
  return (parseJson(stdout) as BoardReport | undefined) ?? {};
}

async function readNics(files: Files): Promise<NicInfo[]> {
  const addresses = networkInterfaces();
  const names = ((await files.list(NET_DEVICES)) ?? []).filter((name) => name !== 'lo' && name !== 'bonding_masters');
  return Promise.all(
    names.sort(compareNames).map(async (name) => {
      const routable = addresses[name]?.filter(({ address }) => !/^(fe80:|169\.254\.)/.test(address));
      return {
        name,
        mac: (await files.read(`${NET_DEVICES}/${name}/address`))?.trim() || undefined,
        address: (routable?.find(({ family }) => family === 'IPv4') ?? routable?.[0])?.address,
        virtual: (await files.realPath(`${NET_DEVICES}/${name}/device`)) === undefined,
      };
    }),
  );
}

async function inContainer(files: Files): Promise<boolean> {
  if (process.env.KUBERNETES_SERVICE_HOST || process.env.container) return true;
  // containerd leaves no marker, and ssh and sudo drop the variables. But the kubelet mounts these into every pod.
  if (/\/etc-hosts \/etc\/hosts | \/dev\/termination-log /.test((await files.read('/proc/self/mountinfo')) ?? ''))
    return true;
  const markers = ['/.dockerenv', '/run/.containerenv', '/run/systemd/container', '/.singularity.d'];
  return (await Promise.all(markers.map((path) => files.realPath(path)))).some(Boolean);
}

/**
 * The node's identity comes from the kernel, so that it is the same whether or not the child process answers in time.
 */
export async function readInventory(files: Files, processes: Processes): Promise<HostInventory> {
  const dmi = async (name: string): Promise<string | undefined> =>
    filled(await files.read(`/sys/class/dmi/id/${name}`));
  const [board, nics, container, cpuinfo = '', osRelease = '', bootId = '', ...identifiers] = await Promise.all([
    readBoard(processes),
    readNics(files),
    inContainer(files),
    files.read('/proc/cpuinfo'),
    files.read('/etc/os-release'),
    files.read('/proc/sys/kernel/random/boot_id'),
    dmi('product_uuid'),
    dmi('product_serial'),
    dmi('board_serial'),
  ]);
  const virtual = board.virtual ?? /^flags\s*:.*\bhypervisor\b/m.test(cpuinfo);
  const armPart = /^CPU part\s*: (.+)/m.exec(cpuinfo)?.[1];
  return {
    hostname: hostname(),
    hardwareId: identifiers.some(Boolean)
      ? createHash('sha256').update(identifiers.join('\n')).digest('hex')
      : undefined,
    bootId: bootId.trim() || 'unknown',
    vendor: filled(board.vendor) ?? (await dmi('sys_vendor')),
    product: filled(board.product) ?? (await dmi('product_name')),
    serial: filled(board.serial) ?? identifiers[1],
    bios: filled(board.bios) ?? (await dmi('bios_version')),
    os: /^PRETTY_NAME="?([^"\n]+)/m.exec(osRelease)?.[1] ?? 'Linux',
    kernel: release(),
    cpuModel: /^model name\s*: (.+)/m.exec(cpuinfo)?.[1]?.trim() ?? (armPart ? `Arm part ${armPart}` : 'unknown'),
    cpuCount: cpuinfo.match(/^processor\s*:/gm)?.length ?? 0,
    memoryBytes: totalmem(),
    environment: container ? 'container' : virtual ? 'vm' : 'bare-metal',
    nics,
  };
}
