import { posix } from 'node:path';
import type { Files } from '../agent/host/files.js';

/** Fixed text, text made at each read (`undefined` when unreadable), a link to an absolute path, or a control file. */
export type FileEntry =
  string | (() => string | undefined) | { link: string } | { read(): string | undefined; write(text: string): void };

/** By absolute path. Parents are implied; a path that ends in a slash is an empty folder. */
export type FileTable = Record<string, FileEntry>;

type Folder = Map<string, Folder | FileEntry>;

type Found = { path: string; entry: Folder | FileEntry };

const MAX_LINKS = 40;

/** A node's file tree. Simulated programs use the methods ending in `Now`. */
export class SimFiles implements Files {
  free = 6 * 2 ** 40;
  private root: Folder | undefined;
  /** What was written (or removed: `undefined`), in order, to lay over the tree when it is built again. */
  private readonly changes = new Map<string, FileEntry | undefined>();
  /** Telemetry reads the same few hundred paths all through a wave. */
  private readonly lookups = new Map<string, Found | undefined>();

  constructor(private readonly tablesOf: () => FileTable[]) {}

  /** Builds the tree again at its next use. */
  refresh(): void {
    this.root = undefined;
    this.lookups.clear();
  }

  readNow(path: string): string | undefined {
    const entry = this.find(path)?.entry;
    if (entry === undefined || typeof entry === 'string') return entry;
    if (typeof entry === 'function') return entry();
    return 'read' in entry ? entry.read() : undefined;
  }

  listNow(path: string): string[] | undefined {
    const entry = this.find(path)?.entry;
    return entry instanceof Map ? [...entry.keys()].sort() : undefined;
  }

  /** Puts any entry at a path, making its parents. */
  setNow(path: string, entry: FileEntry): void {
    this.change(path, entry);
  }

  removeNow(path: string): void {
    if (this.find(posix.dirname(path))) this.change(path.replace(/\/$/, ''), undefined);
  }

  async read(path: string): Promise<string | undefined> {
    return this.readNow(path);
  }

  async list(path: string): Promise<string[] | undefined> {
    return this.listNow(path);
  }

  async realPath(path: string): Promise<string | undefined> {
    return this.find(path)?.path;
  }

  /** Simulated files keep no times. */
  async changedAtMs(): Promise<undefined> {
    return undefined;
  }

  async freeBytes(path: string): Promise<number | undefined> {
    return this.find(path) && this.free;
  }

  async write(path: string, text: string): Promise<void> {
    const entry = this.find(path)?.entry;
    if (entry instanceof Map) throw new Error(`EISDIR: illegal operation on a directory, open '${path}'`);
    if (!this.listNow(posix.dirname(path))) throw new Error(`ENOENT: no such file or directory, open '${path}'`);
    if (typeof entry === 'object' && 'write' in entry) entry.write(text);
    else this.change(path, text);
  }

  async makeFolder(path: string): Promise<void> {
    if (!this.listNow(path)) this.change(posix.join(path, '/'), '');
  }

  async remove(path: string): Promise<void> {
    this.removeNow(path);
  }

  private change(path: string, entry: FileEntry | undefined): void {
    this.place(path, entry);
    this.lookups.clear();
    for (const earlier of this.changes.keys())
      if (earlier === path || (entry === undefined && earlier.startsWith(`${path}/`))) this.changes.delete(earlier);
    this.changes.set(path, entry);
  }

  private tree(): Folder {
    if (this.root) return this.root;
    const entries = this.tablesOf().flatMap((table) => Object.entries(table));
    this.root = new Map();
    for (const [path, entry] of [...entries, ...this.changes]) this.place(path, entry);
    return this.root;
  }

  private place(path: string, entry: FileEntry | undefined): void {
    const names = path.split('/').slice(1);
    const last = names.pop();
    let folder = this.tree();
    for (const name of names) {
      const child = folder.get(name);
      const reached = isLink(child) ? this.walk(child.link)?.entry : child;
      const next: Folder = reached instanceof Map ? reached : new Map();
      if (next !== reached) folder.set(name, next);
      folder = next;
    }
    if (!last) return;
    if (entry === undefined) folder.delete(last);
    else folder.set(last, entry);
  }

  private find(path: string): Found | undefined {
    if (!this.lookups.has(path)) this.lookups.set(path, this.walk(path));
    return this.lookups.get(path);
  }

  private walk(path: string, linksLeft = MAX_LINKS): Found | undefined {
    let found: Found | undefined = { path: '', entry: this.tree() };
    for (const name of path.split('/')) {
      if (name === '' || name === '.') continue;
      if (!(found.entry instanceof Map)) return undefined;
      const entry: Folder | FileEntry | undefined = found.entry.get(name);
      if (name === '..') found = this.walk(posix.dirname(found.path || '/'), linksLeft);
      else if (isLink(entry)) found = linksLeft > 0 ? this.walk(entry.link, linksLeft - 1) : undefined;
      else found = entry === undefined ? undefined : { path: `${found.path.replace(/^\/$/, '')}/${name}`, entry };
      if (!found) return undefined;
    }
    return { path: found.path || '/', entry: found.entry };
  }
}

function isLink(entry: Folder | FileEntry | undefined): entry is { link: string } {
  return typeof entry === 'object' && 'link' in entry;
}

/** The attributes of one sysfs folder. Like the kernel's, each ends in a newline. */
export function attributeFiles(
  folder: string,
  attributes: Record<string, string | number | (() => string | number)>,
): FileTable {
  return Object.fromEntries(
    Object.entries(attributes).map(([name, value]) => [
      `${folder}/${name}`,
      typeof value === 'function' ? () => `${value()}\n` : `${value}\n`,
    ]),
  );
}
