import type { Conclusion, WaveView } from '../../../shared/checks/descriptor.js';
import { groupBy } from '../../../shared/collections.js';
import { formatCount } from '../../../shared/format.js';
import type { MetricName } from '../../../shared/model/metrics.js';
import { nvlinkDomainOf } from '../../../shared/model/nvlink-domain.js';
import type { WaveNode } from '../../../shared/model/site.js';
import { nodeSubject } from '../../../shared/model/subject.js';

/** Trays that the inventory puts in one rack must report one chassis, and those in one block one partition. */
const COMPARISONS: {
  place: 'rack' | 'block';
  metric: MetricName;
  fact: string;
  noun: string;
  /** Reads the value from the node's inventory, for a retest's partners, which do not run this check. */
  known(node: WaveNode): string | undefined;
}[] = [
  {
    place: 'rack',
    metric: 'nvlink_outside_rack',
    fact: 'chassis_serial',
    noun: 'chassis',
    known: ({ inventory }) => inventory?.gpus[0]?.chassisSerial,
  },
  {
    place: 'block',
    metric: 'nvlink_outside_block',
    fact: 'nvlink_partition',
    noun: 'partition',
    known: nvlinkDomainOf,
  },
];

/** Flags the trays that differ from most of their rack or block. Without a majority, it flags all of them. */
export function concludePlacement(wave: WaveView<unknown>): Conclusion[] {
  return COMPARISONS.flatMap(({ place, metric, fact, noun, known }) => {
    const placed = wave.nodes.flatMap((node) => {
      const value = wave.resultOf(node.id)?.facts.find(({ name }) => name === fact)?.value ?? known(node);
      return node[place] !== undefined && value !== undefined ? { id: node.id, listed: node[place], value } : [];
    });
    return [...groupBy(placed, ({ listed }) => listed)].flatMap(([listed, trays]) => {
      const alike = groupBy(trays, ({ value }) => value);
      const [most, holders = []] = [...alike].find(([, { length }]) => length * 2 > trays.length) ?? [];
      const others = most
        ? `${holders.length} of the ${formatCount(trays.length, 'tray')} of ${place} ${listed} are in ${most}`
        : `the trays of ${place} ${listed} report ${alike.size} different ones`;
      return trays.map(({ id, value }) => ({
        nodeIds: [id],
        measurement: {
          metric,
          subject: nodeSubject(id),
          value: Number(value !== most),
          conditions: {},
          ...(value !== most && { note: `Its ${noun} is ${value}, while ${others}.` }),
        },
      }));
    });
  });
}
