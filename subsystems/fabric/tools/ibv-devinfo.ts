import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';
import { type PortState, portName, reportPorts } from './port-states.js';

const FIELD = /^[ \t]{0,32}(hca_id|phys_port_cnt|port|state|link_layer|active_width|active_speed):[ \t]{0,40}(.{0,80})/;
const COMPLAINT =
  /^(?:No IB devices found|Failed to (?:open device|query|get IB devices)|IB device '.{1,64}' wasn't found)/;

interface Adapter {
  name: string;
  portCount: number;
  ports: Map<string, string>[];
}

function statesOf(output: OutputBuilder, { name, portCount, ports }: Adapter): PortState[] {
  if (ports.length < portCount) output.incomplete(`${name} is cut short`);
  return ports.flatMap((fields) => {
    const port = portName(name, fields.get('port') ?? '');
    const state = /^(.+) \(\d+\)$/.exec(fields.get('state') ?? '')?.[1];
    const layer = /^(?:InfiniBand|IB|Ethernet|Unspecified|Unknown)$/.exec(fields.get('link_layer') ?? '')?.[0];
    if (!state || !layer) output.incomplete(`${port} is cut short`);
    // Only -v gives the number of lanes, and the rate of each.
    const lanes = /^(\d+)X /.exec(fields.get('active_width') ?? '')?.[1];
    const gigabits = /^([\d.]+) Gbps/.exec(fields.get('active_speed') ?? '')?.[1];
    const bytesPerSecond = lanes && gigabits ? Number(lanes) * Number(gigabits) * BYTES_PER_GIGABIT : undefined;
    return state ? [{ port, up: state === 'PORT_ACTIVE', state, layer, bytesPerSecond }] : [];
  });
}

export const ibvDevinfoFormat: ToolFormat = {
  name: 'ibv-devinfo',
  start: /^[ \t]{0,32}hca_id:[ \t]{1,40}\w+/,
  detect: (text) => /^[ \t]{0,32}(?:hca_id:[ \t]{1,40}\w|state:[ \t]{1,40}PORT_[A-Z]{4,6} \(\d\))/m.test(text),
  parse(text) {
    const output = new OutputBuilder();
    const adapters: Adapter[] = [];
    for (const line of text.split('\n')) {
      const [, key, said = ''] = FIELD.exec(line) ?? [];
      const value = said.trim();
      if (COMPLAINT.test(line)) output.incomplete(line);
      if (!key) continue;
      if (key === 'hca_id' || adapters.length === 0)
        adapters.push({ name: key === 'hca_id' ? value : 'an adapter', portCount: 1, ports: [] });
      const adapter = adapters.at(-1) as Adapter;
      // An excerpt from grep has states without the lines that begin their ports.
      const beginsPort = key === 'port' || (key === 'state' && adapter.ports.at(-1)?.has(key) !== false);
      if (beginsPort) adapter.ports.push(new Map([['port', String(adapter.ports.length + 1)]]));
      if (key === 'phys_port_cnt') adapter.portCount = Math.max(1, Number(value));
      else adapter.ports.at(-1)?.set(key, value);
    }
    if (adapters.length === 0) output.incomplete('the output lists no adapter');
    reportPorts(
      output,
      adapters.flatMap((adapter) => statesOf(output, adapter)),
    );
    return output.build();
  },
};
