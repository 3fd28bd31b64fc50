import type { Files } from '../../agent/host/files.js';
import type { MountKind } from '../../agent/settings/mount-kinds.js';
import type { MountSettings } from '../../agent/settings/storage.js';

export interface MountEntry {
  /** "major:minor". */
  deviceNumber: string;
  mountPoint: string;
  fileSystem: string;
  source: string;
  readOnly: boolean;
}

const FILE_SYSTEMS: Partial<Record<MountKind, string[]>> = {
  lustre: ['lustre'],
  gpfs: ['gpfs'],
  weka: ['wekafs'],
  beegfs: ['beegfs'],
  nfs: ['nfs', 'nfs4'],
};
const IN_MEMORY = ['tmpfs', 'ramfs', 'autofs'];

/** The kernel writes a space in a path as \040. */
function unescaped(field = ''): string {
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}

export async function readMountTable(files: Files): Promise<MountEntry[] | undefined> {
  const text = await files.read('/proc/self/mountinfo');
  return text
    ?.split('\n')
    .filter((line) => line.includes(' - '))
    .map((line) => {
      const [own = [], [fileSystem = '', source, options = ''] = []] = line.split(' - ').map((half) => half.split(' '));
      return {
        deviceNumber: own[2] ?? '',
        mountPoint: unescaped(own[4]),
        fileSystem,
        source: unescaped(source),
        readOnly: `${own[5]},${options}`.split(',').includes('ro'),
      };
    });
}

/** A later mount hides earlier ones at and beneath its own mount point. The root may be listed anywhere. */
function mountHolding(table: readonly MountEntry[], realPath: string): MountEntry | undefined {
  const below = table.findLast(({ mountPoint }) => `${realPath}/`.startsWith(`${mountPoint}/`));
  return below ?? table.findLast(({ mountPoint }) => mountPoint === '/');
}

/**
 * Finds the file system that the settings declare, or says why it is not there, so that no test fills the root disk.
 */
export async function findMount(files: Files, mount: MountSettings): Promise<MountEntry | string> {
  // Listing the folder first lets an automounter act.
  const path = (await files.list(mount.path)) && (await files.realPath(mount.path));
  if (!path) return `${mount.path} is not a folder that can be read.`;
  const found = mountHolding((await readMountTable(files)) ?? [], path);
  if (!found) return `/proc/self/mountinfo does not show what holds ${mount.path}.`;

  const where = `${mount.path} lies on ${found.fileSystem} mounted at ${found.mountPoint}`;
  const types = mount.fileSystem ? [mount.fileSystem] : FILE_SYSTEMS[mount.kind];
  if (types ? !types.includes(found.fileSystem) : IN_MEMORY.includes(found.fileSystem))
    return `${where}, not on ${types?.[0] ?? 'storage'}.`;
  // Any folder of the root disk is on ext4 or xfs too, so there the type alone shows nothing.
  const mountPoint = mount.mountPoint ?? (FILE_SYSTEMS[mount.kind] ? found.mountPoint : mount.path);
  if (found.mountPoint !== (await files.realPath(mountPoint)))
    return `${where}, and nothing is mounted at ${mountPoint}.`;
  return found.readOnly ? `${where}, which is read-only.` : found;
}
