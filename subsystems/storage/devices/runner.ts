import { posix } from 'node:path';
import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { missingTools } from '../../../agent/checks/find-tool.js';
import { isGuest, nodeFact } from '../../../agent/checks/node-facts.js';
import { type Files, NVME_CONTROLLERS, readAttribute } from '../../../agent/host/files.js';
import { compareNames } from '../../../shared/collections.js';
import type { Measurement } from '../../../shared/model/measurement.js';
import { partSubject, type Subject } from '../../../shared/model/subject.js';
import { nvmeSmartCommands, readSmartLog } from '../tools/nvme-smart.js';
import { storageDevices } from './check.js';

async function localDrives(files: Files): Promise<string[]> {
  const drives = [];
  for (const name of ((await files.list(NVME_CONTROLLERS)) ?? []).sort(compareNames)) {
    if ((await readAttribute(files, `${NVME_CONTROLLERS}/${name}/transport`)) === 'pcie') drives.push(name);
  }
  return drives;
}

async function measureLink(context: CheckContext<unknown>, name: string, subject: Subject): Promise<void> {
  const { host, report } = context;
  const device = (await host.files.realPath(`${NVME_CONTROLLERS}/${name}/device`)) ?? '';
  const lanesOf = async (path: string): Promise<number> => Number(await host.files.read(path)) || 0;
  const [lanes, maxLanes] = [await lanesOf(`${device}/current_link_width`), await lanesOf(`${device}/max_link_width`)];
  // The kernel prints 255 or 63 for a width that it does not know.
  if (!lanes || !maxLanes || maxLanes > 32) {
    const problem = `${subject.label} shows no PCIe link.`;
    return (await isGuest(context)) ? report.note(problem) : report.incomplete('unsupported', problem);
  }
  const slotLanes = await lanesOf(`${posix.dirname(device)}/max_link_width`);
  report.measure({
    metric: 'drive_link_lanes',
    subject,
    value: lanes,
    expected: Math.min(maxLanes, slotLanes || maxLanes),
  });
}

async function measureHealth(context: CheckContext<unknown>, name: string, subject: Subject): Promise<void> {
  const { report, host } = context;
  const outcomes = [];
  for (const command of nvmeSmartCommands(name)) {
    const outcome = await context.run(command, { deadlineMs: 30_000 });
    outcomes.push(outcome);
    if (outcome.ending !== 'exited' || readSmartLog(outcome.stdout).criticalWarning !== undefined) break;
  }
  const { criticalWarning, warnings, mediaErrors, wearRatio } = readSmartLog(outcomes.at(-1)?.stdout ?? '');
  if (criticalWarning === undefined) {
    const why = host.processes.isRoot ? outcomes[0]?.stderr.trim().split('\n')[0] : 'run the agent as root.';
    return report.problem(`The SMART log of ${name} could not be read: ${why}`);
  }
  const measure = (metric: Measurement['metric'], value: number | undefined, note?: string): void => {
    if (value !== undefined) report.measure({ metric, subject, value, note });
  };
  measure('drive_critical_warning', criticalWarning, warnings[0] && `The drive says that ${warnings.join(' and ')}.`);
  measure('drive_media_errors', mediaErrors);
  measure('drive_wear_ratio', wearRatio);
}

export const storageDevicesRunner = defineRunner({
  descriptor: storageDevices,
  notApplicable: ({ settings }) => (settings.storage.drives === 0 ? 'The node has no NVMe drive.' : undefined),
  async lacks(node) {
    if ((await localDrives(node.host.files)).length > 0) return missingTools(node, { nvme: 'Install nvme-cli.' });
    // Where drives are declared, finding none is the check's result.
    if (node.settings.storage.drives) return [];
    return [
      {
        what: 'no NVMe drive is visible',
        fix: "If the node has none, set storage.drives to 0 in the agent's settings.",
      },
    ];
  },
  async run(context) {
    const { host, report, nodeId, settings } = context;
    const drives = await localDrives(host.files);
    const expected = settings.storage.drives?.toString();
    // Another model of server has another number of bays.
    nodeFact(context, 'drive_count', String(drives.length), { expected, cohort: context.inventory.product });
    for (const name of drives) {
      const read = (file: string): Promise<string | undefined> =>
        readAttribute(host.files, `${NVME_CONTROLLERS}/${name}/${file}`);
      const [serial, state] = [await read('serial'), await read('state')];
      // The kernel numbers controllers in the order in which they answer, so the serial is the identity.
      const identity = partSubject('component', nodeId, `drive ${serial || name}`);
      const subject = { ...identity, label: `${name} (serial ${serial || 'unknown'})`, slot: await read('address') };
      report.expect([subject]);
      if (state) report.fact({ name: 'drive_state', subject, value: state });
      await measureLink(context, name, subject);
      await measureHealth(context, name, subject);
    }
  },
});
