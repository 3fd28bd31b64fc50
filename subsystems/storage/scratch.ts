import { createHash } from 'node:crypto';
import { posix } from 'node:path';
import type { CheckContext, NodeContext } from '../../agent/checks/check-runner.js';
import type { Files } from '../../agent/host/files.js';
import type { MountKind } from '../../agent/settings/mount-kinds.js';
import type { MountSettings, StorageTargets } from '../../agent/settings/storage.js';
import { messageOf } from '../../shared/errors.js';
import { formatValue } from '../../shared/format.js';
import { partSubject, type Subject } from '../../shared/model/subject.js';
import { withTimeout } from '../../shared/time/clock.js';
import { MIB } from '../../shared/units.js';
import { findMount, type MountEntry } from './mount-table.js';

/** How many files a node's test data is spread over. */
export const DATA_FILES = 8;

/** Storage that a check has been cleared to use. */
export interface Volume {
  name: string;
  kind: MountKind;
  subject: Subject;
  targets: StorageTargets;
  /** A scratch folder, or a raw device. */
  path: string;
  raw: boolean;
  writable: boolean;
  /** The size of each data file, or of each job's part of a device. */
  fileBytes: number;
  direct: boolean;
  /** Where direct I/O must come in multiples of more than 4 KiB. */
  minBlockBytes?: number;
}

export function fileBytesOf(sizeBytes: number): number {
  return Math.floor(sizeBytes / DATA_FILES / MIB) * MIB;
}

/** A dead server blocks every call on its mount. */
const MOUNT_ANSWER_MS = 30_000;
const REMOVAL_MS = 600_000;
/** The test data may take this much of what is free. */
const MAX_SHARE_OF_FREE_SPACE = 0.8;

export interface NamedMount extends MountSettings {
  name: string;
}

export interface Scratch extends Volume {
  /** Absent for the agent's data folder. */
  mounted?: MountEntry;
}

export function mountsOf({ settings }: Pick<NodeContext, 'settings'>): NamedMount[] {
  return Object.entries(settings.storage.mounts).map(([name, mount]) => ({ name, ...mount }));
}

export function dataFolderOf({ settings }: NodeContext): string {
  return posix.resolve(settings.dataDir ?? '/var/tmp');
}

/** A name for this agent's folders. It is the same after a crash, and differs for every agent that shares a mount. */
export function ownName({ nodeId, settings, inventory }: NodeContext): string {
  const identity = [nodeId, settings.name, inventory.hostname, settings.dataDir].join('\0');
  const name = (settings.name ?? inventory.hostname).replace(/[^\w.-]/g, '_').slice(0, 63);
  return `${name}-${createHash('sha256').update(identity).digest('hex').slice(0, 8)}`;
}

function scratchFolder(node: NodeContext, parent: string): string {
  return posix.join(parent, `airworthy-scratch-${ownName(node)}`);
}

async function pageBytes(files: Files): Promise<number> {
  return 1024 * Number(/^KernelPageSize: +(\d+) kB/m.exec((await files.read('/proc/self/smaps')) ?? '')?.[1] ?? 4);
}

function answered<T>({ clock }: NodeContext, path: string, work: Promise<T>): Promise<T> {
  return withTimeout(clock, MOUNT_ANSWER_MS, path, work);
}

function remove(node: NodeContext, folder: string): Promise<void> {
  return withTimeout(node.clock, REMOVAL_MS, `the removal of ${folder}`, node.host.files.remove(folder));
}

const swept = new WeakSet<object>();

/** Removes what a killed step left. Every storage check asks for it when the agent starts, and the first does it. */
export async function removeLeftovers(node: NodeContext): Promise<void> {
  if (swept.has(node.telemetry)) return;
  swept.add(node.telemetry);
  const folders = [dataFolderOf(node), ...mountsOf(node).map(({ path }) => path)].map((at) => scratchFolder(node, at));
  await Promise.all(folders.map((folder) => answered(node, folder, node.host.files.remove(folder))));
}

/** The scratch folders of one step, which are the only places where it writes. */
export class ScratchFolders {
  private readonly made: string[] = [];

  private constructor(private readonly context: CheckContext<unknown>) {}

  /** Removes the folders however `work` ends. */
  static async use(context: CheckContext<unknown>, work: (folders: ScratchFolders) => Promise<void>): Promise<void> {
    const folders = new ScratchFolders(context);
    try {
      await work(folders);
    } finally {
      for (const folder of folders.made) {
        await remove(context, folder).catch((error) =>
          context.report.problem(`${folder} is left: ${messageOf(error)}`),
        );
      }
    }
  }

  /** Gives nothing, and reports why, unless the declared file system is there and has room. */
  async open(mount: NamedMount, sizeBytes: number): Promise<Scratch | undefined> {
    const { context } = this;
    const { name, kind, targets, direct } = mount;
    const subject = partSubject('mount', context.nodeId, name);
    context.report.expect([subject]);
    const mounted = await answered(context, mount.path, findMount(context.host.files, mount)).catch(messageOf);
    if (typeof mounted === 'string') {
      context.report.measure({ metric: 'storage_mounted', subject, value: 0, note: mounted });
      context.report.incomplete('skipped', `Nothing was written to ${name}.`);
      return undefined;
    }
    context.report.measure({ metric: 'storage_mounted', subject, value: 1 });
    if (!direct) context.report.note(`${name} is set to run without direct I/O, so its figures include caches.`);
    const place = await this.make(mount.path, sizeBytes);
    // Before 2.16, Lustre refuses direct I/O that does not start on a page, and Grace's pages are 64 KiB.
    const minBlockBytes = direct && mounted.fileSystem === 'lustre' ? await pageBytes(context.host.files) : undefined;
    return place && { ...place, name, kind, subject, targets, direct, mounted, minBlockBytes };
  }

  async openDataFolder(sizeBytes: number): Promise<Scratch | undefined> {
    const { nodeId, report, host } = this.context;
    const parent = dataFolderOf(this.context);
    const subject = partSubject('mount', nodeId, 'scratch');
    report.expect([subject]);
    report.note(`No mount is configured, so this ran under ${parent}, and no minimum applies.`);
    await host.files.makeFolder(parent).catch(() => undefined);
    const place = await this.make(parent, sizeBytes);
    return place && { ...place, name: 'scratch', kind: 'scratch', subject, targets: {}, direct: true };
  }

  private async make(
    parent: string,
    sizeBytes: number,
  ): Promise<Pick<Volume, 'path' | 'raw' | 'writable' | 'fileBytes'> | undefined> {
    const { context } = this;
    const { files } = context.host;
    const path = scratchFolder(context, parent);
    try {
      // This also takes away a link that was put in the folder's place.
      await remove(context, path);
      const freeBytes = (await answered(context, parent, files.freeBytes(parent))) ?? 0;
      if (sizeBytes > freeBytes * MAX_SHARE_OF_FREE_SPACE) {
        const [free, wanted] = [freeBytes, sizeBytes].map((bytes) => formatValue(bytes, 'bytes'));
        context.report.incomplete(
          'skipped',
          `${parent} has ${free} free, too little for ${wanted}. Make room, or lower size.`,
        );
        return undefined;
      }
      this.made.push(path);
      await answered(context, parent, files.makeFolder(path));
      return { path, raw: false, writable: true, fileBytes: fileBytesOf(sizeBytes) };
    } catch (error) {
      context.report.incomplete('skipped', `No scratch folder could be made under ${parent}: ${messageOf(error)}`);
      return undefined;
    }
  }
}
