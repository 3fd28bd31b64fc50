import type { Migration } from '../database.js';
import { packVersion1 } from './pack-version-1.js';
import { version1 } from './version-1.js';
import { version2 } from './version-2.js';

/** Entry n takes the main database from version n to n + 1. A released entry never changes: add another. */
export const migrations: readonly Migration[] = [version1, (database) => packVersion1(database.exec(version2))];
