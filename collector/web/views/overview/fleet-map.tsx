import type { VNode } from 'preact';
import { PEER_EFFECT } from '../../../../shared/analysis/direction.js';
import type { FleetMetrics, FleetValues, MapNode, MapState } from '../../../../shared/api/dashboard-views.js';
import { isMetricName, metrics } from '../../../../shared/catalogue.js';
import { compareNames, groupBy } from '../../../../shared/collections.js';
import type { MetricDefinition } from '../../../../shared/model/metrics.js';
import { shortDomainName } from '../../../../shared/model/nvlink-domain.js';
import { Panel } from '../../../ui/layout.js';
import { Legend, states } from '../../../ui/status.js';
import { metricTitle, unitOf, valueText } from '../../../ui/wording.js';
import { Choice, type Option, Options, Problem } from '../../parts/page.js';
import { moveFocus } from '../../parts/roving-focus.js';
import { address, nodeAddress, useQuery, withQuery } from '../../state/address.js';
import { useResource } from '../../state/resources.js';
import { useShared } from '../../state/shared-value.js';

export const MAX_NAMED = 96;
const MAX_ROOMY = 768;
/** Past this many nodes, a cell stands for a rack. */
const MAX_SINGLE = 2500;
const NO_PARTITION = 'in no partition';
const NO_RACK = 'No rack';
const URGENCY: Record<MapState, number> = {
  fail: 9,
  quarantined: 8,
  incomplete: 7,
  degraded: 6,
  expected: 5,
  maintenance: 4,
  running: 3,
  queued: 2,
  untested: 1,
  pass: 0,
};
const SHADES = [0, 1, 2, 3, 4];

interface Shading {
  /** From the best value to the worst. */
  ends: [string, string];
  /** `gap` is how far the value lies from the best. */
  of(node: string): { gap: number; shade: number; text: string } | undefined;
}

function shadingOf(metric: string, { values }: FleetValues): Shading {
  const definition: Partial<MetricDefinition> = isMetricName(metric) ? metrics[metric] : {};
  const { better, smallestDifference, smallestEffect = PEER_EFFECT } = definition;
  const byNode = new Map(values.map(({ node, value }) => [node, value]));
  const sorted = values.map(({ value }) => value).sort((left, right) => left - right);
  const [low = 0, high = 0] = [sorted[0], sorted.at(-1)];
  // A difference too small to report should not span the whole scale.
  const width = Math.max(high - low, smallestDifference ?? Math.abs(high) * smallestEffect) || 1;
  const [best, worst] = better === 'higher' ? [high, high - width] : [low, low + width];
  const unit = unitOf(metric);
  return {
    ends: [valueText(best, unit), valueText(worst, unit)],
    of(node) {
      const value = byNode.get(node);
      if (value === undefined) return undefined;
      const gap = Math.abs(value - best);
      const shade = Math.min(SHADES.length - 1, Math.floor((gap / width) * SHADES.length));
      return { gap, shade, text: valueText(value, unit) };
    },
  };
}

function isSilent({ contact, state }: MapNode): boolean {
  return contact !== 'live' && state !== 'expected';
}

function Cell(props: { node: MapNode; isNamed: boolean; isFirst: boolean; shading?: Shading }): VNode {
  const { node, isNamed, isFirst, shading } = props;
  const { tone, text } = states[node.state];
  const value = shading?.of(node.name);
  const detail = [shading ? (value?.text ?? 'No value') : text, isSilent(node) && node.contact]
    .filter(Boolean)
    .join(', ');
  const colouring = !shading ? `status ${tone}` : value ? `shade-${value.shade}` : 'status none';
  const label = `${node.name} ${detail}${node.simulated ? `, ${node.replayed ? 'replayed' : 'simulated'}` : ''}`;
  return (
    <a
      href={nodeAddress(node.name)}
      class={`cell ${colouring}${isSilent(node) ? ' silent' : ''}`}
      title={node.quarantine ? `${label}. ${node.quarantine}` : label}
      aria-label={label}
      tabIndex={isFirst ? 0 : -1}
    >
      {isNamed && (
        <span>
          <b>{node.name}</b> <small>{detail}</small>
        </span>
      )}
    </a>
  );
}

function ColourChoice({ value, onChange }: { value: string; onChange(value: string): void }): VNode {
  const { data } = useResource<FleetMetrics>('/overview/metrics', ['waves', 'nodes'], { minIntervalMs: 10_000 });
  const optionsOf = (source: keyof FleetMetrics): Option[] =>
    (data?.[source] ?? [])
      .map((metric): Option => [`${source}:${metric}`, metricTitle(metric)])
      .map(([key, title], _, all): Option => {
        const isAmbiguous = all.some(([other, same]) => same === title && other !== key);
        return [key, isAmbiguous ? `${title} (${key.split(':')[1]})` : title];
      })
      .sort(([, left], [, right]) => compareNames(left, right));
  return (
    <Choice label="Colour by" value={value} onChange={onChange} options={[['', 'State']]}>
      <optgroup label="Now">
        <Options options={optionsOf('live')} />
      </optgroup>
      <optgroup label="Last measured">
        <Options options={optionsOf('measured')} />
      </optgroup>
    </Choice>
  );
}

function Scale({ ends: [best, worst] }: Shading): VNode {
  return (
    <p class="legend scale">
      {best}
      <span>
        {SHADES.map((shade) => (
          <i key={shade} class={`shade-${shade}`} />
        ))}
      </span>
      {worst} <span class="quiet">Each node's worst or greatest value</span>
    </p>
  );
}

/** A rack's trays by NVLink partition, the largest first, and then its other nodes under the empty name. */
function byDomain(nodes: MapNode[]): [domain: string, nodes: MapNode[]][] {
  const inOrder = nodes.toSorted((left, right) => (left.tray?.index ?? 0) - (right.tray?.index ?? 0));
  return [...groupBy(inOrder, ({ tray }) => (tray ? (tray.domain ?? NO_PARTITION) : ''))].sort(
    ([left, some], [right, others]) => Number(!left) - Number(!right) || others.length - some.length,
  );
}

function byRack(nodes: MapNode[]): [rack: string, nodes: MapNode[]][] {
  return [...groupBy(nodes, ({ rack }) => rack ?? '')].sort(([left], [right]) => compareNames(left, right));
}

interface MapProps {
  nodes: MapNode[];
  shading?: Shading;
}

function NodeMap({ nodes, shading }: MapProps): VNode {
  const isNamed = nodes.length <= MAX_NAMED;
  return (
    <nav
      class={isNamed ? 'racks named' : nodes.length > MAX_ROOMY ? 'racks dense' : 'racks'}
      aria-label="Nodes by rack; arrow keys move"
      onKeyDown={moveFocus}
    >
      {byRack(nodes).map(([rack, own], rackPlace) => (
        <div key={rack} class={own.length > 64 ? 'rack wide' : 'rack'}>
          <h3 title={rack}>{rack || NO_RACK}</h3>
          {byDomain(own).map(([domain, members], domainPlace) => (
            <div key={domain} class={domain ? 'domain' : undefined}>
              {domain && <h4 title={domain}>NVLink {shortDomainName(domain)}</h4>}
              <div class="cells">
                {members.map((node, place) => (
                  <Cell
                    key={node.name}
                    node={node}
                    isNamed={isNamed}
                    shading={shading}
                    isFirst={rackPlace + domainPlace + place === 0}
                  />
                ))}
              </div>
            </div>
          ))}
        </div>
      ))}
    </nav>
  );
}

function summaryOf(own: MapNode[], shading?: Shading): { colouring: string; detail: string } {
  if (shading) {
    const [worst] = own.flatMap(({ name }) => shading.of(name) ?? []).sort((left, right) => right.gap - left.gap);
    return { colouring: worst ? `shade-${worst.shade}` : 'status none', detail: worst?.text ?? 'No value' };
  }
  const counts = [...groupBy(own, ({ state }) => state)].sort(([left], [right]) => URGENCY[right] - URGENCY[left]);
  return {
    colouring: `status ${states[counts[0]?.[0] ?? 'untested'].tone}`,
    detail: counts.map(([state, { length }]) => `${length} ${states[state].text.toLowerCase()}`).join(', '),
  };
}

/** For a fleet whose nodes would not fit on a screen. Choosing a rack shows its nodes. */
function RackMap({ nodes, shading }: MapProps): VNode {
  const query = Object.fromEntries(useShared(address).searchParams);
  const chosen = query.rack;
  const racks = byRack(nodes).map(([rack, own]) => [rack || NO_RACK, own] as const);
  const shown = racks.find(([rack]) => rack === chosen)?.[1];
  return (
    <>
      <nav class="racks dense whole" aria-label="Racks; arrow keys move" onKeyDown={moveFocus}>
        <div class="cells">
          {racks.map(([rack, own], place) => {
            const { colouring, detail } = summaryOf(own, shading);
            const label = `${rack}: ${detail}`;
            return (
              <a
                key={rack}
                href={withQuery('/', { ...query, rack })}
                class={`cell ${colouring}${own.some(isSilent) ? ' silent' : ''}`}
                title={label}
                aria-current={rack === chosen || undefined}
                tabIndex={place === 0 ? 0 : -1}
              >
                <span class="unseen">{label}</span>
              </a>
            );
          })}
        </div>
      </nav>
      {shown && <NodeMap nodes={shown} shading={shading} />}
    </>
  );
}

export function FleetMap({ nodes }: { nodes: MapNode[] }): VNode {
  const [colour, setColour] = useQuery('colour');
  const [source, metric] = colour.split(':');
  const { data, error } = useResource<FleetValues>(
    metric && withQuery('/overview/values', { metric, source }),
    [source === 'live' ? 'samples' : 'waves'],
    { minIntervalMs: 3000 },
  );
  const shading = metric && data ? shadingOf(metric, data) : undefined;
  const isByRack = nodes.length > MAX_SINGLE && nodes.some(({ rack }) => rack);
  const placing = nodes.some(({ tray }) => tray) ? 'by rack and NVLink domain' : 'by rack';
  return (
    <Panel
      title="Fleet"
      note={isByRack ? 'a cell for each rack, in the colour of its worst node' : placing}
      tools={<ColourChoice value={colour} onChange={setColour} />}
    >
      {error && !data && <Problem>{error}</Problem>}
      {isByRack ? <RackMap nodes={nodes} shading={shading} /> : <NodeMap nodes={nodes} shading={shading} />}
      {shading ? (
        data?.values.length !== 0 && <Scale {...shading} />
      ) : (
        <Legend shown={[...groupBy(nodes, ({ state }) => state)].map(([state, own]) => [state, own.length])} />
      )}
      {nodes.length > MAX_NAMED && nodes.some(({ contact }) => contact !== 'live') && (
        <p class="legend quiet">
          <i class="cell silent" /> Dashed: offline, or its telemetry is stale
        </p>
      )}
    </Panel>
  );
}
