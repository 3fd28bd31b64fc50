import { readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';
import { type PortState, portName, reportPorts } from './port-states.js';

const PORT = /^[ \t]{0,8}Infiniband device '([^'\n]{1,64})' port (\d{1,3}) status:/m;
const FIELD = /^[ \t]{0,16}(state|phys state|rate|link_layer):(.{0,80})/;

function stateOf(output: OutputBuilder, port: string, fields: Map<string, string>): PortState[] {
  // It prints the files of sysfs, where a state is "4: ACTIVE".
  const [state, physical] = ['state', 'phys state'].map((key) => /^\d: (\w+)/.exec(fields.get(key) ?? '')?.[1]);
  const layer = /^(?:InfiniBand|IB|Ethernet|Unknown)$/.exec(fields.get('link_layer') ?? '')?.[0];
  const bytesPerSecond = readQuantity(/^([\d.]+) Gb\/sec/.exec(fields.get('rate') ?? '')?.[1], {
    '': BYTES_PER_GIGABIT,
  });
  const up = state === 'ACTIVE' && physical === 'LinkUp';
  if (!state || !physical || !layer || (up && bytesPerSecond === undefined)) output.incomplete(`${port} is cut short`);
  return state && physical ? [{ port, up, state: `${state} (${physical})`, layer, bytesPerSecond }] : [];
}

export const ibstatusFormat: ToolFormat = {
  name: 'ibstatus',
  start: PORT,
  detect: (text) => PORT.test(text),
  parse(text) {
    const output = new OutputBuilder();
    const ports: [string, Map<string, string>][] = [];
    for (const line of text.split('\n')) {
      const [, adapter, number = ''] = PORT.exec(line) ?? [];
      const [, key, value = ''] = FIELD.exec(line) ?? [];
      if (adapter) ports.push([portName(adapter, number), new Map()]);
      else if (key) ports.at(-1)?.[1].set(key, value.trim());
      else if (line.startsWith('Fatal error: ')) output.incomplete(line);
      else if (line.startsWith('Infiniband')) output.incomplete('the last port is cut short');
    }
    if (ports.length === 0) output.incomplete('the output lists no port');
    reportPorts(
      output,
      ports.flatMap(([port, fields]) => stateOf(output, port, fields)),
    );
    return output.build();
  },
};
