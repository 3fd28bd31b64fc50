import { hostname } from 'node:os';
import type { Command } from 'commander';
import { type AgentSettings, agentSettingsSchema } from '../agent/settings/agent-settings.js';
import { peekIdentity } from '../agent/uplink/identity-file.js';
import { loadSettings } from './load-settings.js';

export const STOP_REASON = '`airworthy stop` was run on the node.';

export interface NodeFlags {
  config?: string;
  dataDir?: string;
}

/** The options of every command that acts on this node. */
export function addNodeOptions(command: Command): Command {
  return command
    .option('--config <file>', "the node's settings as YAML (default: /etc/airworthy/agent.yaml, if it exists)")
    .option('--data-dir <folder>', "the agent's data folder");
}

export function loadNodeSettings(
  { config, dataDir }: NodeFlags,
  more: Record<string, unknown> = {},
): Promise<AgentSettings & { dataDir: string }> {
  return loadSettings('agent', agentSettingsSchema, { config, dataDir, ...more });
}

/**
 * Adds the name that this machine's agent joined under. An identity of another host, as on a cloned disk, is ignored.
 */
export async function loadNamedNodeSettings(flags: NodeFlags): Promise<AgentSettings & { dataDir: string }> {
  const settings = await loadNodeSettings(flags);
  const identity = peekIdentity(settings.dataDir);
  const isNamed = identity?.hostname === hostname() && identity.name !== identity.hostname;
  return isNamed ? { ...settings, name: settings.name ?? identity.name } : settings;
}
