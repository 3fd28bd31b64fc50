import { posix } from 'node:path';
import type { CheckContext } from '../../../agent/checks/check-runner.js';
import { type Files, readAttribute } from '../../../agent/host/files.js';
import { partSubject } from '../../../shared/model/subject.js';
import { readMountTable } from '../mount-table.js';
import { fileBytesOf, type Volume } from '../scratch.js';

const SECTOR_BYTES = 512;
const NO_SIGNATURE_EXIT = 2;

async function serialOf(files: Files, folder: string): Promise<string | undefined> {
  // NVMe, virtio, and then SCSI, whose page begins with four bytes of header.
  const plain = (await files.read(`${folder}/device/serial`)) ?? (await files.read(`${folder}/serial`));
  return (plain ?? (await files.read(`${folder}/device/vpd_pg80`))?.slice(4))?.trim() || undefined;
}

/** Why the device may hold someone's data. Whatever cannot be ruled out counts as a reason. */
async function useOf(context: CheckContext<unknown>, path: string, folder: string): Promise<string | undefined> {
  const { files } = context.host;
  const name = posix.basename(path);
  const [table, holders, entries] = await Promise.all([
    readMountTable(files),
    files.list(`${folder}/holders`),
    files.list(folder),
  ]);
  if (!table || !holders || !entries) return 'its mounts and holders cannot be read';
  const deviceNumber = await readAttribute(files, `${folder}/dev`);
  const mounted = table.find((entry) => entry.deviceNumber === deviceNumber || entry.source === path);
  if (mounted) return `it is mounted at ${mounted.mountPoint}`;
  if (holders.length > 0) return `it is part of ${holders.join(', ')}`;
  if (entries.some((entry) => entry.startsWith(name))) return 'it has partitions';

  // Swap, ZFS, a stopped array and a mount in another namespace show only in what is on the device.
  const command = { program: 'blkid', args: ['-p', '-o', 'export', path] };
  const { exitCode, stdout, stderr } = await context.run(command, { deadlineMs: 30_000, tolerant: true });
  if (exitCode === NO_SIGNATURE_EXIT && stderr.trim() === '') return undefined;
  const signature = /^(?:PT)?TYPE=(.+)$/m.exec(stdout)?.[1];
  return signature ? `it holds a ${signature} signature, which wipefs clears` : 'blkid could not show it to be blank';
}

/** A raw device is only read, unless the settings name its serial and nothing uses it. */
export async function openRawDevice(
  context: CheckContext<unknown>,
  name: string,
  { sizeBytes, forWriting }: { sizeBytes: number; forWriting: boolean },
): Promise<Volume | undefined> {
  const { host, report, settings } = context;
  const device = settings.storage.devices[name];
  if (!device) return undefined;
  const subject = partSubject('mount', context.nodeId, name);
  const path = (await host.files.realPath(device.path)) ?? '';
  const folder = `/sys/class/block/${posix.basename(path)}`;
  const sectors = path.startsWith('/dev/') ? Number(await host.files.read(`${folder}/size`)) : 0;
  const fileBytes = fileBytesOf(Math.min(sizeBytes, sectors * SECTOR_BYTES));
  if (!fileBytes) {
    report.measure({ metric: 'storage_mounted', subject, value: 0, note: `${device.path} is not a block device.` });
    report.incomplete('skipped', `${name} was not tested.`);
    return undefined;
  }

  if (forWriting) {
    const serial = await serialOf(host.files, folder);
    if (serial === undefined || !settings.storage.destroySerials.includes(serial)) {
      report.note(`${name} is only read: storage.destroySerials does not name its serial (${serial ?? 'unknown'}).`);
      return undefined;
    }
    const use = await useOf(context, path, folder);
    if (use) {
      report.incomplete('skipped', `${name} (${path}) was not written to, because ${use}.`);
      return undefined;
    }
  }
  report.expect([subject]);
  return { ...device, name, subject, path, raw: true, writable: forWriting, fileBytes, direct: true };
}
