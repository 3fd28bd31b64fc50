import { posix } from 'node:path';
import { type CheckContext, defineRunner, type NodeContext } from '../../../agent/checks/check-runner.js';
import { findTool } from '../../../agent/checks/find-tool.js';
import { readAttribute } from '../../../agent/host/files.js';
import { physicalLinks } from '../../../agent/host/interfaces.js';
import { partSubject } from '../../../shared/model/subject.js';
import { listNics } from '../../ethernet/nics.js';
import { surveyRails } from '../rails.js';
import { MLXLINK_PROGRAMS, mlxlinkCommand, mlxlinkFormat } from '../tools/mlxlink.js';
import { fabricLinkQualityCheck } from './check.js';

const MELLANOX = '0x15b3';
const DEADLINE_MS = 60_000;

async function findProgram(node: NodeContext): Promise<string | undefined> {
  for (const program of MLXLINK_PROGRAMS) if (await findTool(node, program)) return program;
  return undefined;
}

/**
 * The rails and Ethernet NICs that mlxlink can read, by their PCI address. A virtual function has no link of its own,
 * and a port that is down is the matter of `fabric.ports` and `ethernet.link`.
 */
async function findLinks(
  node: NodeContext & Partial<Pick<CheckContext<unknown>, 'wave'>>,
): Promise<Map<string, string>> {
  const { files } = node.host;
  const rails = node.settings.fabric.present ? (await surveyRails(node)).rails : [];
  const ports: { name: string; devicePath: string }[] = rails.filter(({ hasLink }) => hasLink);
  for (const { name, up } of await listNics(node)) if (up) ports.push(...(await physicalLinks(files, name)));
  const links = new Map<string, string>();
  for (const { name, devicePath } of ports) {
    const isOwn =
      (await readAttribute(files, `${devicePath}/vendor`)) === MELLANOX &&
      !(await files.realPath(`${devicePath}/physfn`));
    if (isOwn && !links.has(posix.basename(devicePath))) links.set(posix.basename(devicePath), name);
  }
  return links;
}

export const linkQualityRunner = defineRunner({
  descriptor: fabricLinkQualityCheck,
  async lacks(node) {
    const program = await findProgram(node);
    if (!program || node.host.processes.isRoot || (await findLinks(node)).size === 0) return [];
    return [{ what: `${program} needs root`, fix: 'Run the agent as root.' }];
  },
  async run(context) {
    const { report, nodeId } = context;
    const [program, links] = [await findProgram(context), await findLinks(context)];
    if (links.size === 0) return report.incomplete('not-applicable', 'No ConnectX or BlueField physical port is up.');
    if (!program)
      return report.incomplete('not-applicable', 'Neither mlxlink (MFT) nor mstlink (mstflint) is installed.');
    report.expect([...links.values()].map((name) => partSubject('port', nodeId, name)));
    for (const [pciAddress, name] of links) {
      const { stdout, stderr, ending } = await context.run(mlxlinkCommand(program, pciAddress), {
        deadlineMs: DEADLINE_MS,
      });
      if (ending !== 'exited') return;
      // The parser names a port by the command above its output.
      const { measurements, problems } = mlxlinkFormat.parse(`${program} -d ${name}\n${stdout}\n${stderr}`);
      for (const problem of problems) report.problem(problem.startsWith(name) ? problem : `${name}: ${problem}`);
      for (const {
        metric,
        value,
        labels: { port: _, ...labels },
      } of measurements)
        report.measure({
          metric,
          subject: partSubject('port', nodeId, name),
          value,
          labels,
          conditions: { tool: 'mlxlink' },
        });
    }
  },
});
