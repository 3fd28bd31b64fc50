import { closeSync, constants, existsSync, openSync, read, readdirSync, readFileSync, realpathSync } from 'node:fs';
import { mkdir, open, readdir, realpath, rm, stat, statfs, writeFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { limits } from '../../../shared/limits.js';
import type { Files } from '../files.js';

// The kernel answers these from memory, so a trip to the thread pool would cost more than the read.
const NEVER_BLOCKS = /^\/proc\/(stat|meminfo|diskstats|net\/dev)$/;
// The same holds for the names and links in sysfs, which ask no device.
const SYSFS = /^\/sys\/(class|bus|devices|block|firmware)(\/|$)/;
const ATTRIBUTE = /^\/sys\/(class|bus|devices)\//;
const ATTRIBUTE_BYTES = 4000;
// Without O_NONBLOCK, opening a named pipe would hold a thread for good.
const READ_FLAGS = constants.O_RDONLY | constants.O_NONBLOCK;

const absent = (): undefined => undefined;

/** Much of what is looked for is absent, and an exception costs more than the look. */
function readAtOnce<T>(path: string, read: (path: string) => T): T | undefined {
  try {
    return existsSync(path) ? read(path) : undefined;
  } catch {
    return undefined;
  }
}

async function readWhole(path: string, encoding: BufferEncoding = 'utf8'): Promise<string | undefined> {
  const file = await open(path, READ_FLAGS).catch(absent);
  try {
    const stats = await file?.stat();
    return stats?.isFile() && stats.size <= limits.toolOutputBytes ? await file?.readFile(encoding) : undefined;
  } catch {
    return undefined;
  } finally {
    await file?.close().catch(absent);
  }
}

/** Only the read of a sysfs attribute reaches its device and can block, so only that goes to the thread pool. */
function readSysfs(path: string): Promise<string | undefined> {
  return new Promise<string | undefined>((done) => {
    const descriptor = openSync(path, READ_FLAGS);
    const buffer = Buffer.allocUnsafe(ATTRIBUTE_BYTES);
    read(descriptor, buffer, 0, buffer.length, null, (error, bytes) => {
      closeSync(descriptor);
      if (error) done(undefined);
      else done(bytes < buffer.length ? buffer.toString('utf8', 0, bytes) : readWhole(path));
    });
  }).catch(absent);
}

/** With `root`, /proc and /sys are looked for beneath it. */
export function linuxFiles(root?: string): Files {
  const prefix = root === undefined ? '' : resolve(root);
  const locate = (path: string): string => (prefix && /^\/(proc|sys)(\/|$)/.test(path) ? prefix + path : path);
  return {
    async read(path, encoding) {
      if (ATTRIBUTE.test(path)) return readSysfs(locate(path));
      if (!NEVER_BLOCKS.test(path)) return readWhole(locate(path), encoding);
      return readAtOnce(locate(path), (file) => readFileSync(file, 'utf8'));
    },
    list: async (path) =>
      SYSFS.test(path)
        ? readAtOnce(locate(path), (folder) => readdirSync(folder))
        : readdir(locate(path)).catch(absent),
    async realPath(path) {
      const real = SYSFS.test(path)
        ? readAtOnce(locate(path), (link) => realpathSync.native(link))
        : await realpath(locate(path)).catch(absent);
      return locate(path) !== path && real?.startsWith(prefix) ? real.slice(prefix.length) : real;
    },
    changedAtMs: (path) => stat(locate(path)).then(({ ctimeMs }) => ctimeMs, absent),
    freeBytes: (path) => statfs(locate(path)).then(({ bavail, bsize }) => bavail * bsize, absent),
    write: (path, text) => writeFile(locate(path), text),
    makeFolder: async (path) => void (await mkdir(locate(path), { recursive: true })),
    remove: (path) => rm(locate(path), { recursive: true, force: true }),
  };
}
