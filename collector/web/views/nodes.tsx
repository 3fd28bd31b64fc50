import type { VNode } from 'preact';
import type { FoundGpu } from '../../../shared/api/dashboard-views.js';
import type { NodeView } from '../../../shared/api/views.js';
import { formatCount, formatTime } from '../../../shared/format.js';
import { searchRows } from '../../../shared/search.js';
import { Empty, Panel } from '../../ui/layout.js';
import { Simulated, type State, Status, states } from '../../ui/status.js';
import { type Column, Table } from '../../ui/table.js';
import { Loaded, PageHead, Search } from '../parts/page.js';
import { nodeAddress, path, useQuery, withQuery } from '../state/address.js';
import { useResource } from '../state/resources.js';
import { JoinGuide } from './overview/join-guide.js';

const columns: Column<NodeView>[] = [
  { title: 'Node', cell: ({ name }) => <a href={nodeAddress(name)}>{name}</a> },
  { title: 'Verdict', cell: ({ latest }) => <Status state={latest?.verdict ?? 'untested'} /> },
  { title: 'Plan', cell: ({ latest }) => latest && <a href={path`/waves/${latest.waveId}`}>{latest.plan}</a> },
  { title: 'Now', cell: (node) => <Status state={contactOf(node)} /> },
  { title: 'Health', cell: (node) => troubleOf(node).map((state) => <Status key={state} state={state} />) },
  { title: 'Rack', cell: ({ rack }) => rack },
  { title: 'Leaf', kind: 'optional', cell: ({ leaf }) => leaf },
  {
    title: 'GPUs',
    cell: ({ gpuCount, gpuModel, simulated, replayed }) => (
      <>
        {gpuCount > 0 ? `${gpuCount} × ${gpuModel}` : 'none'} <Simulated when={simulated} replayed={replayed} />
      </>
    ),
  },
  { title: 'Driver', kind: 'optional', cell: ({ driver }) => driver },
  { title: 'Judged', kind: 'optional', cell: ({ latest }) => latest && formatTime(latest.judgedAtMs) },
];

const gpuColumns: Column<FoundGpu>[] = [
  { title: 'Node', cell: ({ node }) => <a href={nodeAddress(node)}>{node}</a> },
  {
    title: 'GPU',
    cell: ({ uuid, index, gone }) => (
      <a href={path`/history/${uuid}`}>
        GPU {index}
        {gone && ', no longer there'}
      </a>
    ),
  },
  { title: 'Serial', cell: ({ serial }) => <code>{serial}</code> },
  { title: 'UUID', cell: ({ uuid }) => <code>{uuid}</code> },
];

function contactOf({ joined, noAgent, connected, running }: NodeView): State {
  return !joined ? 'expected' : !connected ? 'offline' : noAgent ? 'no-agent' : running ? 'running' : 'live';
}

function troubleOf({ health }: NodeView): State[] {
  return health === 'quarantined' || health === 'degraded' ? [health] : [];
}

function wordsOf(node: NodeView): (string | undefined)[] {
  const { name, rack, leaf, gpuCount, gpuModel, driver, latest, simulated, replayed } = node;
  const shown = [latest?.verdict ?? 'untested', contactOf(node), ...troubleOf(node)] as const;
  const tag = replayed ? 'replayed' : simulated ? 'simulated' : undefined;
  const gpus = gpuCount > 0 ? `${gpuCount} × ${gpuModel}` : 'none';
  return [name, rack, leaf, gpus, driver, latest?.plan, tag, ...shown.map((state) => states[state].text)];
}

export function NodesView(): VNode {
  const [search, setSearch] = useQuery('search');
  const list = useResource<{ nodes: NodeView[] }>('/nodes', ['nodes', 'waves'], { minIntervalMs: 2000 });
  const found = useResource<{ gpus: FoundGpu[]; total: number }>(
    search ? withQuery('/gpus', { search }) : undefined,
    ['nodes'],
    { key: 'gpus', minIntervalMs: 2000 },
  );
  return (
    <>
      <PageHead
        title="Nodes"
        tools={<Search label="Name, verdict, GPU serial or UUID" value={search} onChange={setSearch} />}
      >
        <Simulated
          when={list.data?.nodes.some(({ simulated }) => simulated)}
          replayed={list.data?.nodes.some(({ replayed }) => replayed)}
        />
      </PageHead>
      <Loaded from={list}>
        {({ nodes }) => {
          if (nodes.length === 0) return <JoinGuide />;
          const rows = searchRows(nodes, search, wordsOf);
          const panel = (
            <Panel title={formatCount(rows.length, 'node')}>
              {rows.length > 0 ? <Table label="Nodes" rows={rows} columns={columns} /> : <Empty>None matches.</Empty>}
            </Panel>
          );
          if (!search) return panel;
          return (
            <>
              {rows.length > 0 && panel}
              <Loaded from={found}>
                {({ gpus, total }) =>
                  total === 0 ? (
                    rows.length === 0 && panel
                  ) : (
                    <Panel
                      title={formatCount(total, 'GPU')}
                      note={total > gpus.length && `the first ${gpus.length}; type more to narrow them down`}
                    >
                      <Table label="GPUs" rows={gpus} columns={gpuColumns} />
                    </Panel>
                  )
                }
              </Loaded>
            </>
          );
        }}
      </Loaded>
    </>
  );
}
