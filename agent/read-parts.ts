// Reads from sysfs which NICs, drives and DIMMs a node holds, so that a swap is noticed.

import { posix } from 'node:path';
import type { Parts } from '../shared/model/inventory.js';
import type { Labels } from '../shared/model/measurement.js';
import { isPciAddress } from '../shared/parsing/read-value.js';
import { type Files, filled, NET_DEVICES, NVME_CONTROLLERS, RDMA_DEVICES, readAttribute } from './host/files.js';

const DISKS = '/sys/block';
const SMBIOS_ENTRIES = '/sys/firmware/dmi/entries';
/** Offsets in SMBIOS's Memory Device, structure 17. All but the size hold the number of one of its strings. */
const MEMORY_DEVICE = { length: 0x01, size: 0x0c, locator: 0x10, bank: 0x11, serial: 0x18 };

type Part = [slot: string | undefined, serial: string | undefined];

async function readEach(
  files: Files,
  folder: string,
  read: (path: string, name: string) => Promise<Part | undefined>,
): Promise<Labels> {
  const names = ((await files.list(folder)) ?? []).sort();
  const parts = await Promise.all(names.map((name) => read(`${folder}/${name}`, name)));
  return Object.fromEntries(
    parts.flatMap((part) => (part?.[0] && filled(part[1]) ? [[part[0], filled(part[1])]] : [])),
  ) as Labels;
}

/** Undefined for a virtual function or a device off the PCI bus, such as a BMC's USB interface, which come and go. */
async function pciAddressOf(files: Files, path: string): Promise<string | undefined> {
  const address = posix.basename((await files.realPath(`${path}/device`)) ?? '');
  return isPciAddress(address) && !(await files.realPath(`${path}/device/physfn`)) ? address : undefined;
}

/** A bond gives its members its own address, and any other that was not burned in says nothing of the card. */
async function permanentMac(files: Files, path: string): Promise<string | undefined> {
  const isPermanent = (await readAttribute(files, `${path}/addr_assign_type`)) === '0';
  const own = isPermanent ? await readAttribute(files, `${path}/address`) : undefined;
  const mac = (await readAttribute(files, `${path}/bonding_slave/perm_hwaddr`)) ?? own;
  // A longer address is InfiniBand's, whose adapter is known by its GUID. The second bit marks one made by software.
  return mac?.length === 17 && (Number.parseInt(mac, 16) & 2) === 0 ? mac : undefined;
}

async function readNics(files: Files): Promise<Labels> {
  const byGuid = await readEach(files, RDMA_DEVICES, async (path) => {
    // An Ethernet port is known by its MAC address, whether or not its RDMA driver has loaded.
    if ((await readAttribute(files, `${path}/ports/1/link_layer`)) === 'Ethernet') return undefined;
    return [await pciAddressOf(files, path), await readAttribute(files, `${path}/node_guid`)];
  });
  const byMac = await readEach(files, NET_DEVICES, async (path) => [
    await pciAddressOf(files, path),
    await permanentMac(files, path),
  ]);
  return { ...byMac, ...byGuid };
}

/** Volumes that are attached over a network change with the jobs, so only drives inside the machine count. */
async function readDrives(files: Files): Promise<Labels> {
  const nvme = await readEach(files, NVME_CONTROLLERS, async (path) => {
    const isVolume = (await readAttribute(files, `${path}/model`)) === 'Amazon Elastic Block Store';
    return isVolume ? undefined : [await pciAddressOf(files, path), await readAttribute(files, `${path}/serial`)];
  });
  const others = await readEach(files, DISKS, async (path, name) => {
    const isCabled = /\/(ata\d+|end_device-[\d:]+)\//.test((await files.realPath(path)) ?? '');
    return isCabled && name.startsWith('sd') ? [name, await readAttribute(files, `${path}/device/wwid`)] : undefined;
  });
  return { ...nvme, ...others };
}

function readDimms(files: Files): Promise<Labels> {
  return readEach(files, SMBIOS_ENTRIES, async (path, name) => {
    const raw = name.startsWith('17-') ? await files.read(`${path}/raw`, 'latin1') : undefined;
    const length = raw?.charCodeAt(MEMORY_DEVICE.length) ?? 0;
    if (!raw || length <= MEMORY_DEVICE.serial || raw.startsWith('\0\0', MEMORY_DEVICE.size)) return undefined;
    const strings = raw.slice(length).split('\0');
    const textAt = (offset: number): string | undefined => filled(strings[raw.charCodeAt(offset) - 1]);
    return [
      [textAt(MEMORY_DEVICE.bank), textAt(MEMORY_DEVICE.locator)].filter(Boolean).join(' ') || name,
      textAt(MEMORY_DEVICE.serial),
    ];
  });
}

/** What cannot be read is left out: the DIMMs without root, and the NICs in a container with a network of its own. */
export async function readParts(files: Files): Promise<Parts> {
  return { nic: await readNics(files), drive: await readDrives(files), dimm: await readDimms(files) };
}
