import { printedBy } from '../../../agent/repair/capture.js';
import { redfishOf } from '../../../agent/settings/telemetry.js';
import type { CaptureSource, CreateSources, SourceContext } from '../../../agent/telemetry/source.js';
import { ipmitoolCommand } from '../tools/ipmitool.js';
import { BmcSource } from './bmc-source.js';
import { edacSource, hostSource } from './host-source.js';
import { kernelLogSource } from './kernel-log-source.js';
import { RedfishSource } from './redfish-source.js';

function hostCaptures(context: SourceContext): CaptureSource[] {
  const { host, settings } = context;
  const kernelLog: CaptureSource = {
    file: 'kernel.log',
    async collect() {
      const records = await host.kernelLog.read(-1);
      return { content: records.map(({ atMs, text }) => `${new Date(atMs).toISOString()} ${text}\n`).join('') };
    },
  };
  if (settings.bmc === 'none') return [kernelLog];
  return [kernelLog, printedBy(context, 'bmc-sel.txt', ipmitoolCommand(settings, ['sel', 'elist']))];
}

export const createSources: CreateSources = (context) => {
  const redfish = redfishOf(context.settings);
  return {
    log: kernelLogSource(context, context.coverage),
    fast: [hostSource(context, context.inventory.nics), edacSource(context)],
    slow: [
      new BmcSource(context, context.stopping),
      ...(redfish ? [new RedfishSource(context, redfish, context.stopping)] : []),
    ],
    captures: hostCaptures(context),
  };
};
