import { readQuantity } from '../../../shared/parsing/read-value.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';
import { BYTES_PER_GIGABIT } from '../../../shared/units.js';
import { type PortState, portName, reportPorts } from './port-states.js';

interface Port {
  number: string;
  fields: Map<string, string>;
}

interface Adapter {
  name: string;
  portCount?: number;
  ports: Port[];
}

const UNNAMED = 'the adapter';
const ADAPTER = /^\s*(?:CA|Switch|Router|iWARP RNIC):? '([^']+)'/;

function readAdapters(output: OutputBuilder, text: string): Adapter[] {
  const adapters: Adapter[] = [];
  for (const line of text.split('\n')) {
    const name = ADAPTER.exec(line)?.[1];
    const [, key = '', value = ''] = /^\s*([A-Z][\w ]{0,30}):(.*)$/.exec(line) ?? [];
    // A port that is pasted without its adapter still has its state.
    if (adapters.length === 0 && /^(?:Port \d+|State)$/.test(key))
      adapters.push({ name: UNNAMED, ports: key === 'State' ? [{ number: '1', fields: new Map() }] : [] });
    const adapter = adapters.at(-1);
    if (name) adapters.push({ name, ports: [] });
    else if (/^\s*ibpanic|iberror|command not found/.test(line)) output.incomplete(line);
    else if (/^CA\b(?! type:)/.test(line)) output.incomplete('the last adapter is cut short');
    else if (adapter && key === 'Number of ports') adapter.portCount = Number(value);
    else if (/^Port \d+$/.test(key)) adapter?.ports.push({ number: key.slice(5), fields: new Map() });
    else if (key) adapter?.ports.at(-1)?.fields.set(key, value.trim());
  }
  return adapters;
}

function parse(text: string): ParsedOutput {
  const output = new OutputBuilder();
  const adapters = readAdapters(output, text);
  // Old versions name no link layer.
  const layers = adapters.flatMap(({ ports }) => ports.map(({ fields }) => fields.get('Link layer')));
  const namesLayers = layers.some(Boolean);
  const states: PortState[] = [];
  if (adapters.length === 0) output.incomplete('the output lists no adapter');
  for (const { name, portCount = 1, ports } of adapters) {
    if (name === UNNAMED || ports.length < Math.max(1, portCount)) output.incomplete(`${name} is cut short`);
    for (const { number, fields } of ports) {
      const port = portName(name, number);
      const [state, physical, layer] = ['State', 'Physical state', 'Link layer'].map((key) => fields.get(key));
      const hasLayer = !namesLayers || /^(?:InfiniBand|IB|Ethernet|Unknown)$/.test(layer ?? '');
      if (!/^0x[\da-f]{16}$/i.test(fields.get('Port GUID') ?? '') || !hasLayer)
        output.incomplete(`${port} is cut short`);
      if (!state || !physical) continue;
      const up = state === 'Active' && physical === 'LinkUp';
      const bytesPerSecond = readQuantity(fields.get('Rate')?.split(' ')[0], { '': BYTES_PER_GIGABIT });
      if (up && bytesPerSecond === undefined) output.incomplete(`${port} has no rate`);
      states.push({ port, up, state: `${state} (${physical})`, layer, bytesPerSecond });
    }
  }
  reportPorts(output, states);
  return output.build();
}

export const ibstatFormat: ToolFormat = {
  name: 'ibstat',
  start: ADAPTER,
  detect: (text) => /^[ \t]{0,40}(?:CA type: |Physical state: [A-Z]|ibpanic: )/m.test(text),
  parse,
};
