import { join } from 'node:path';
import { AirworthyError } from '../shared/errors.js';
import type { Logger } from '../shared/logger.js';
import { type Clock, sleep } from '../shared/time/clock.js';
import type { Host } from './host/host.js';
import { initialInventory, NodeRuntime, type NodeRuntimeOptions } from './node-runtime.js';
import type { AgentSettings } from './settings/agent-settings.js';
import { collectorAddresses } from './uplink/addresses.js';
import { chooseName, ensureIdentity, joinCollector } from './uplink/identity.js';
import type { Identity } from './uplink/identity-file.js';
import { Spool } from './uplink/spool.js';
import { Uplink } from './uplink/uplink.js';

const JOIN_RETRY_MS = 5000;

export interface AgentOptions extends Pick<NodeRuntimeOptions, 'runners' | 'sources'> {
  host: Host;
  clock: Clock;
  logger: Logger;
  settings: AgentSettings & { dataDir: string };
  /** Needed only until the node has joined. */
  token?: string;
  /** In `dataDir` where absent. */
  spoolPath?: string;
  /** Ends the wait for a collector that is not up yet. */
  signal?: AbortSignal;
}

export interface Agent {
  nodeId: string;
  runtime: NodeRuntime;
  uplink: Uplink;
  /** Does not close the host, which belongs to the caller. */
  stop(): Promise<void>;
}

/** Nodes often boot before their collector does. */
async function retryJoin(attempt: () => Promise<Identity>, { clock, logger, signal }: AgentOptions): Promise<Identity> {
  for (let lastProblem = ''; ; await sleep(clock, JOIN_RETRY_MS, signal)) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof AirworthyError) || !['unavailable', 'timed-out', 'conflict'].includes(error.code))
        throw error;
      if (error.message !== lastProblem) logger.warn({ reason: error.message }, 'could not join; trying again');
      lastProblem = error.message;
    }
  }
}

export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { host, clock, logger, token } = options;
  const { dataDir } = options.settings;
  const spool = new Spool({ path: options.spoolPath ?? join(dataDir, 'spool.db'), ...options.settings.spool });
  let runtime: NodeRuntime | undefined;
  try {
    const hostInventory = await host.inventory();
    const name = chooseName(options.settings.name, dataDir, hostInventory);
    // Scratch folders are named after the settings, so a name that adds nothing is not set.
    const settings =
      name === (options.settings.name ?? hostInventory.hostname) ? options.settings : { ...options.settings, name };
    const addresses = [settings.collector ?? []].flat();
    const joining = { dataDir, clock, addresses, inventory: initialInventory(host, settings, hostInventory) };
    const identity = await retryJoin(() => ensureIdentity({ ...joining, token }), options);
    const uplink = new Uplink({
      identity,
      spool,
      clock,
      logger,
      address: settings.collector,
      onAssignment: (assignment) => runtime?.assign(assignment),
      rejoin: token === undefined ? undefined : (earlier) => joinCollector({ ...joining, token, earlier }),
    });
    const started = new NodeRuntime({
      ...options,
      nodeId: identity.nodeId,
      hostInventory,
      // Checks that take links down must know which ones lead to the collector and its standbys.
      settings: { ...settings, collector: collectorAddresses(identity, settings.collector) },
      outbox: spool,
      onInventory: (inventory) => uplink.setInventory(inventory),
      onStatus: (status) => uplink.setStatus(status),
    });
    runtime = started;
    await started.start();
    await started.recover();
    uplink.setInventory(started.inventory);
    uplink.start();
    const stop = async (): Promise<void> => {
      await started.stop();
      await uplink.stop();
      spool.close();
    };
    return { nodeId: identity.nodeId, runtime: started, uplink, stop };
  } catch (error) {
    await runtime?.stop();
    spool.close();
    throw error;
  }
}
