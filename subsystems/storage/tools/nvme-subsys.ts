import type { Command } from '../../../agent/host/processes.js';
import type { Json } from '../../../shared/model/json.js';
import { asArray, asObject, asText, findJson } from '../../../shared/parsing/find-json.js';
import { OutputBuilder, type ParsedOutput, type ToolFormat } from '../../../shared/parsing/tool-format.js';

/** nvme-cli gives each path's ANA state only when a namespace is named. */
export function nvmeSubsysCommand(namespace: string): Command {
  return { program: 'nvme', args: ['list-subsys', namespace, '-o', 'json'] };
}

export interface NvmePath {
  controller: string;
  transport: string;
  address: string;
  state: string;
  anaState?: string;
}

export interface NvmeSubsystem {
  name: string;
  nqn: string;
  paths: NvmePath[];
}

export interface NvmeSubsysOutput extends ParsedOutput {
  subsystems: NvmeSubsystem[];
}

/** A path on standby (`non-optimized`) can carry I/O; a connected one whose namespace is out of reach cannot. */
export function isLivePath({ state, anaState }: NvmePath): boolean {
  return state === 'live' && !['inaccessible', 'persistent-loss', 'change'].includes(anaState ?? '');
}

function readPaths(paths: unknown): NvmePath[] {
  return asArray(paths)
    .map(asObject)
    .map((path) => ({
      controller: asText(path.Name) ?? '',
      transport: asText(path.Transport) ?? '',
      address: asText(path.Address) ?? '',
      state: asText(path.State) ?? 'unknown',
      anaState: asText(path.ANAState),
    }));
}

function fromJson(documents: Json[]): NvmeSubsystem[] {
  const subsystems: NvmeSubsystem[] = [];
  const hosts = documents.flatMap((document) => (Array.isArray(document) ? document : [document]));
  for (const entry of hosts.flatMap((host) => asArray(asObject(host).Subsystems)).map(asObject)) {
    const name = asText(entry.Name);
    if (name) subsystems.push({ name, nqn: asText(entry.NQN) ?? '', paths: [] });
    // Early versions list a subsystem's paths in an entry of their own, after it.
    subsystems.at(-1)?.paths.push(...readPaths(entry.Paths));
  }
  return subsystems;
}

const HEADING = /^ *(nvme-subsys\d+) - NQN=(\S*)/m;
const STATES = new Set(['new', 'live', 'resetting', 'connecting', 'reconnecting', 'deleting', 'dead', 'unknown']);
const ANA_STATES = new Set(['optimized', 'non-optimized', 'inaccessible', 'persistent-loss', 'change']);

function fromText(text: string, output: OutputBuilder): NvmeSubsystem[] {
  const subsystems: NvmeSubsystem[] = [];
  for (const line of text.split('\n')) {
    const [, name, nqn = ''] = HEADING.exec(line) ?? [];
    if (name) subsystems.push({ name, nqn, paths: [] });
    const [branch, controller = '', transport = '', ...rest] = line.trim().split(/\s+/);
    if (branch !== '+-') continue;
    const stateAt = rest.findIndex((word) => STATES.has(word));
    const last = rest.slice(stateAt + 1).at(-1);
    const anaState = ANA_STATES.has(last ?? '') ? last : undefined;
    if (stateAt < 0 || (last && !anaState && !last.endsWith(')'))) output.incomplete('a path is cut short');
    const address = rest.slice(0, Math.max(0, stateAt)).join(' ');
    subsystems.at(-1)?.paths.push({ controller, transport, address, state: rest[stateAt] ?? '', anaState });
  }
  return subsystems;
}

function parse(text: string): NvmeSubsysOutput {
  const output = new OutputBuilder();
  const { documents, broken } = findJson(text);
  const subsystems = [...fromJson(documents), ...fromText(text, output)];
  if (broken) output.incomplete('the JSON is cut short or damaged');
  if (subsystems.every(({ paths }) => paths.length === 0)) output.incomplete('no NVMe path is listed');
  else if (subsystems.at(-1)?.paths.length === 0 && documents.length === 0 && !text.endsWith('\\\n'))
    output.incomplete('the last subsystem is cut short');
  for (const { name, paths } of subsystems) {
    output.measure('storage_live_paths', paths.filter(isLivePath).length, { subsystem: name });
    for (const path of paths.filter((candidate) => candidate.state && !isLivePath(candidate))) {
      const problem = `${name}: the path ${path.controller} (${path.address}) is`;
      // An active-passive array keeps its second controller inaccessible by design.
      if (path.state === 'live' && paths.some(isLivePath)) output.remark(`${problem} ${path.anaState}`);
      else output.fault(`${problem} ${path.state === 'live' ? path.anaState : path.state}`);
    }
  }
  return { ...output.build(), subsystems };
}

export const nvmeSubsysFormat: ToolFormat<NvmeSubsysOutput> = {
  name: 'nvme-subsys',
  start: /^(?: *nvme-subsys\d+ - |[{[]$)/,
  detect: (text) => HEADING.test(text) || (/"Subsystems" ?:/.test(text) && /"(?:Host)?NQN" ?:/.test(text)),
  parse,
};
