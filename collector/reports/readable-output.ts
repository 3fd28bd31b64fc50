import type { SessionView } from '../../shared/api/dashboard-views.js';

export type Role = SessionView['role'];

export const ONLY_FOR_OPERATORS = "NVIDIA's bug report holds the node's system logs, so it takes an operator's token";

/**
 * The agent removes secrets from text, but cannot from a compressed file. It keeps the bug report only as gzip, and a
 * cut keeps the file's start, so the gzip header marks every output that was not redacted.
 */
export function mayRead(role: Role, content: Uint8Array): boolean {
  return role === 'operator' || content[0] !== 0x1f || content[1] !== 0x8b;
}
