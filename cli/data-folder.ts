import { existsSync, readdirSync, readFileSync, statfsSync, writeFileSync } from 'node:fs';
import { homedir, hostname } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import type { TelemetryMemory } from '../agent/telemetry/event-journal.js';
import { TELEMETRY_STATE_KEY } from '../agent/telemetry/event-journal.js';
import type { Logger } from '../shared/logger.js';

/** By the type that `statfs` gives. */
const NETWORK_FILE_SYSTEMS = new Map([
  [0x6969, 'NFS'],
  [0x0bd00bd0, 'Lustre'],
  [0x47504653, 'GPFS'],
  [0x19830326, 'BeeGFS'],
  [0x18031977, 'Weka'],
  [0x00c36400, 'CephFS'],
  [0xaad7aaea, 'PanFS'],
  [0x5346414f, 'AFS'],
  [0xff534d42, 'SMB'],
  [0xfe534d42, 'SMB'],
  [0x01021997, '9P'],
  [0x65735546, 'FUSE'],
]);
const GPU_FOLDERS = '/proc/driver/nvidia/gpus';

/** The network file system that holds the path, or will once it is made. */
function networkFileSystemOf(path: string): string | undefined {
  if (!existsSync(path)) return networkFileSystemOf(dirname(path));
  return NETWORK_FILE_SYSTEMS.get(Number(BigInt.asUintN(32, statfsSync(path, { bigint: true }).type)));
}

export function warnOfNetworkStore(dataDir: string, logger: Logger): void {
  const fileSystem = networkFileSystemOf(resolve(dataDir));
  if (fileSystem)
    logger.warn(
      { dataDir, fileSystem },
      "SQLite does not support the store's log on a network file system: give --data-dir a local disk",
    );
}

/** Whether the agent that last wrote this spool ran in this boot, or had one of this machine's GPUs. */
async function wasWrittenHere(spoolPath: string): Promise<boolean> {
  const { default: Database } = await import('better-sqlite3');
  let database: InstanceType<typeof Database> | undefined;
  try {
    database = new Database(spoolPath, { readonly: true, timeout: 0 });
    const state = database.prepare('SELECT value FROM state WHERE key = ?').pluck().get(TELEMETRY_STATE_KEY);
    const { bootId, gpus }: TelemetryMemory = JSON.parse(String(state));
    if (readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim() === bootId) return true;
    const described = readdirSync(GPU_FOLDERS).map((gpu) =>
      readFileSync(join(GPU_FOLDERS, gpu, 'information'), 'utf8'),
    );
    return gpus.some(({ uuid }) => described.join().includes(uuid));
  } catch {
    // It is in use or damaged, or this machine has no GPU to know it by.
    return false;
  } finally {
    database?.close();
  }
}

/**
 * The first release shared one folder among machines. The machine that used it last writes its name there, and keeps
 * it.
 */
async function isOwnFolder(folder: string, spoolPath: string): Promise<boolean> {
  const mark = join(folder, 'host');
  if (!existsSync(mark) && existsSync(spoolPath) && (await wasWrittenHere(spoolPath)))
    writeFileSync(mark, `${hostname()}\n`);
  return existsSync(mark) && readFileSync(mark, 'utf8').trim() === hostname();
}

/** A home on a network file system serves many machines, so there each node has a folder under its host's name. */
export async function defaultDataDir(user: 'agent' | 'collector' | 'up'): Promise<string> {
  if (process.getuid?.() === 0) return join('/var/lib/airworthy', user);
  const base = resolve(process.env.XDG_STATE_HOME || join(homedir(), '.local/state'), 'airworthy');
  const folder = join(base, user);
  if (user === 'collector' || !networkFileSystemOf(folder)) return folder;
  const spoolPath = join(folder, user === 'up' ? 'agent' : '', 'spool.db');
  return (await isOwnFolder(folder, spoolPath)) ? folder : join(base, 'hosts', hostname(), user);
}
