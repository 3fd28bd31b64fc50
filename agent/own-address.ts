import { isIP, isIPv4 } from 'node:net';
import type { HostInventory } from '../shared/model/inventory.js';
import { splitAddress } from '../shared/wire/join-token.js';
import type { Host } from './host/host.js';
import { isEthernet, physicalLinks, routedInterface } from './host/interfaces.js';
import type { AgentSettings } from './settings/agent-settings.js';

const RESOLVE_DEADLINE_MS = 5000;

async function collectorAddress({ network }: Host, collector = ''): Promise<string | undefined> {
  const name = splitAddress(collector).host;
  if (name === '' || isIP(name)) return [name].find(isIPv4);
  return (await network.resolve(name, { timeoutMs: RESOLVE_DEADLINE_MS }).catch(() => [])).find(isIPv4);
}

/** Where other nodes reach this one. Rails, IPoIB, container bridges and a BMC's USB link have addresses too. */
export async function ownAddress(host: Host, settings: AgentSettings, { nics }: HostInventory): Promise<string> {
  if (settings.address !== undefined) return settings.address;
  const { files } = host;
  const toCollector = await routedInterface(files, await collectorAddress(host, [settings.collector].flat()[0]));
  const byDefault = await routedInterface(files);
  const candidates = [];
  for (const { name, address } of nics) {
    if (!address || address.startsWith('127.')) continue;
    const [ethernet, links] = [await isEthernet(files, name), await physicalLinks(files, name)];
    const isRouted = name === toCollector || name === byDefault;
    const merits = [isRouted && ethernet, name === toCollector, isRouted, links.length > 0, ethernet];
    // If no route decides, the slowest network is taken for the management network.
    const megabits = Math.max(0, ...links.map((link) => link.megabits));
    candidates.push({ address, rank: merits.reduce((rank, merit) => 2 * rank + Number(merit), 0), megabits });
  }
  candidates.sort((left, right) => right.rank - left.rank || left.megabits - right.megabits);
  return candidates[0]?.address ?? '127.0.0.1';
}
