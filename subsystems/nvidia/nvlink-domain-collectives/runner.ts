import { defineRunner } from '../../../agent/checks/check-runner.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import { formatCount } from '../../../shared/format.js';
import { reportCollectives } from '../../fabric/collective-runs.js';
import { chooseProvider, lacksProvider, usableProviders } from '../../gpu/loads/choose-provider.js';
import { messageBytes } from '../../gpu/tools/nccl-tests.js';
import { gatherTrays, isNoTray } from '../trays.js';
import { nvlinkDomainCollectives } from './check.js';

/** NCCL uses NVLink between nodes only if both variables are set. */
const ON_NVLINK = { NCCL_MNNVL_ENABLE: '1', NCCL_CUMEM_ENABLE: '1' };

export const nvlinkDomainCollectivesRunner = defineRunner({
  descriptor: nvlinkDomainCollectives,
  notApplicable: isNoTray,
  lacks: (node) => lacksProvider(node, 'reduceGroup'),
  async run(context) {
    const { gpus, settings, parameters, report } = context;
    const providers = await usableProviders(context, 'reduceGroup');
    const trays = await gatherTrays(context, { providers, gpus: gpus.length, bytes: messageBytes(gpus) });
    if (!trays) return;
    const min = (key: 'gpus' | 'bytes'): number => Math.min(...trays.map((tray) => tray[key]));
    const provider = await chooseProvider(context, 'reduceGroup', { offers: trays.map((tray) => tray.providers) });
    const envOf = (): Record<string, string> => ({ ...settings.fabric.ncclEnv, ...ON_NVLINK });
    const runs = await provider.reduceGroup(context, { ...parameters, gpus: min('gpus'), bytes: min('bytes'), envOf });
    const nvlink = gpuSpecOf(gpus[0]?.pciDeviceId ?? '')?.nvlink;
    const links = nvlink && nvlink.links * nvlink.linkBytesPerSecond;
    if (!links)
      report.note("This GPU's NVLink rate is not known, so nothing shows that NCCL did not take the network.");
    const expected = { 'all-reduce': links, 'all-to-all': links };
    reportCollectives(context, runs, { expected, note: `Measured over ${formatCount(trays.length, 'tray')}.` });
  },
});
