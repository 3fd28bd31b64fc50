/** Paths are absolute. Reads answer `undefined` for what is absent or unreadable; writes throw. */
export interface Files {
  /** As UTF-8, or with `latin1` one character for each byte. */
  read(path: string, encoding?: 'latin1'): Promise<string | undefined>;
  list(path: string): Promise<string[] | undefined>;
  /** The path with every link resolved. */
  realPath(path: string): Promise<string | undefined>;
  /** When a file or the list of a folder last changed. */
  changedAtMs(path: string): Promise<number | undefined>;
  freeBytes(path: string): Promise<number | undefined>;
  write(path: string, text: string): Promise<void>;
  /** Makes parents too. */
  makeFolder(path: string): Promise<void>;
  /** Removes a file or a whole folder, without following links. An absent one is no error. */
  remove(path: string): Promise<void>;
}

export const PCI_DEVICES = '/sys/bus/pci/devices';
export const RDMA_DEVICES = '/sys/class/infiniband';
export const NET_DEVICES = '/sys/class/net';
export const NVME_CONTROLLERS = '/sys/class/nvme';

/** The PCIe root port above a device: "/sys/devices/pci0000:15/0000:15:01.0". PCIe switches join all that is beneath it. */
export function rootPortOf(devicePath: string): string {
  return devicePath.split('/').slice(0, 5).join('/');
}

/** Reads a sysfs file, without the newline that the kernel ends it with. */
export async function readAttribute(files: Files, path: string): Promise<string | undefined> {
  return (await files.read(path))?.trim();
}

/** The number that the file starts with: 400 for "400 Gb/sec". NaN where it is absent or starts with none. */
export async function readNumberAttribute(files: Files, path: string): Promise<number> {
  return Number.parseFloat((await files.read(path)) ?? '');
}

// What makers leave in fields that they did not fill, and what systeminformation puts in those it cannot read.
const PLACEHOLDER =
  /^(|[-0.:]+|[-f:]+|0?123456789\d*|03000200-0400-0500-0006-000700080009|none|n\/a|unknown|computer|docker container|default string|not .*|to be filled.*|system (serial number|product name))$/i;

/** Undefined for a firmware field that holds a placeholder. */
export function filled(text: string | undefined): string | undefined {
  return text === undefined || PLACEHOLDER.test(text.trim()) ? undefined : text.trim();
}
