import type { CheckContext, NodeContext } from '../../agent/checks/check-runner.js';
import { gather, hasPartner } from '../../agent/checks/group.js';
import { unique } from '../../shared/collections.js';
import type { JsonObject } from '../../shared/model/json.js';
import { isOnTray, partitionOf } from '../../shared/model/nvlink-domain.js';
import { declaresNoGpu } from '../gpu/needs.js';

export const DECLARE_NO_DOMAIN = 'If its NVLink reaches no other node, set gpu.nvlinkDomain to false.';

/** A node with several GB200s counts as a tray even if it reports no rack, so that a missing report cannot pass. */
export function isNoTray(node: NodeContext): string | undefined {
  const { settings, gpus } = node;
  if (settings.gpu.nvlinkDomain === false) return 'The settings declare that NVLink reaches no other node.';
  const seemsTray = gpus.some((gpu) => isOnTray(gpu) || (gpus.length > 1 && /\bGB\d{3}\b/.test(gpu.name)));
  return declaresNoGpu(node) ?? (seemsTray || settings.gpu.nvlinkDomain ? undefined : 'NVLink reaches no other node.');
}

/** Returns every member's payload, if all are still in one partition. The group was planned from an earlier inventory. */
export async function gatherTrays<Payload extends JsonObject>(
  context: CheckContext<unknown>,
  payload: Payload,
): Promise<Payload[] | undefined> {
  if (!hasPartner(context)) return undefined;
  const members = await gather(context, 'trays', {
    ...payload,
    partitions: context.gpus.map((gpu) => partitionOf(gpu) ?? ''),
  });
  const partitions = unique(members?.flatMap((member) => member.partitions) ?? []);
  if (!members || (partitions.length === 1 && partitions[0])) return members;
  context.report.incomplete('skipped', 'The trays are not all in one NVLink partition: see nvlink.domain.');
  return undefined;
}
