import type { Command, ProcessOptions, RunningProcess } from '../host/processes.js';
import type { Lacks, NodeContext } from './check-runner.js';

export type ToolContext = Pick<NodeContext, 'host' | 'settings'>;

/** The site's path for a tool, or else its bare name. */
export function toolProgram({ settings }: Pick<NodeContext, 'settings'>, tool: string): string {
  return settings.tools[tool] ?? tool;
}

export function findTool(node: ToolContext, tool: string): Promise<string | undefined> {
  return node.host.processes.find(toolProgram(node, tool));
}

/** Returns a lack for each tool that is not installed. `fixes` says how to install each, by name. */
export async function missingTools(node: ToolContext, fixes: Record<string, string>): Promise<Lacks> {
  const lacks = [];
  for (const [tool, fix] of Object.entries(fixes)) {
    if (!(await findTool(node, tool))) lacks.push({ what: `${toolProgram(node, tool)} is not installed`, fix });
  }
  return lacks;
}

/** Starts a tool through the site's path for it. Unlike a step's `run`, it keeps no output as evidence. */
export function startTool(node: ToolContext, command: Command, options: ProcessOptions): RunningProcess {
  return node.host.processes.start({ ...command, program: toolProgram(node, command.program) }, options);
}
