import { type CheckContext, defineRunner } from '../../../agent/checks/check-runner.js';
import { summarizeRepeats } from '../../../shared/analysis/statistics.js';
import { gpuSpecOf } from '../../../shared/catalogue.js';
import type { GpuInfo } from '../../../shared/model/inventory.js';
import { gpuPairSubject } from '../../../shared/model/subject.js';
import { chooseProvider, lacksProvider, providerOf } from '../../gpu/loads/choose-provider.js';
import { DECLARE_NO_NVLINK, expectGpus, hasNoNvlink, lacksForLoad } from '../../gpu/needs.js';
import { readingsOf } from '../../gpu/readings.js';
import { MATRIX_KEY, matrixPattern, type PairRate, type StoredMatrix } from '../matrix-pattern.js';
import { nvidiaPciDevices } from '../pci-devices.js';
import { DIRECT_WIRING, nvlinkMatrix } from './check.js';

/** No PCIe link to a GPU is faster. */
const PCIE_CEILING_BYTES_PER_SECOND = 64e9;

async function wiringOf({ gpus, host }: CheckContext<unknown>): Promise<'switch' | 'direct' | 'bridges'> {
  const spec = gpuSpecOf(gpus[0]?.pciDeviceId ?? '');
  if (!spec || spec.nvlink.bridged) return 'bridges';
  // Blackwell's switches are not on the bus.
  if (gpus.length > 4 || /^g?b\d00$/.test(spec.id)) return 'switch';
  return (await nvidiaPciDevices(host.files))?.switches.length ? 'switch' : 'direct';
}

/** A guest cannot see NVSwitches, but a pair that is faster than a third of a GPU's links proves that there are some. */
function outrunsDirectWiring(gpus: GpuInfo[], pairs: PairRate[]): boolean {
  const nvlink = gpuSpecOf(gpus[0]?.pciDeviceId ?? '')?.nvlink;
  const ceiling = nvlink ? (nvlink.links / 3) * nvlink.linkBytesPerSecond : Infinity;
  return pairs.some(({ bytesPerSecond }) => bytesPerSecond > ceiling);
}

function slowGpuNote(slowGpus: string[], ends: string[], gpus: GpuInfo[]): string | undefined {
  const gpu = gpus.find(({ uuid }) => slowGpus.includes(uuid) && ends.includes(uuid));
  return gpu && `GPU ${gpu.index} is slow with its other peers too.`;
}

export const nvlinkMatrixRunner = defineRunner({
  descriptor: nvlinkMatrix,
  notApplicable: hasNoNvlink,
  lacks: (node) => lacksForLoad(node, () => lacksProvider(node, 'copy')),
  providers: (node, wanted) => providerOf(node, 'copy', { rate: 'pair', wanted }),
  async run(context) {
    const { report, wave, gpus } = context;
    const wiring = await wiringOf(context);
    const allPairs = gpus.flatMap((from) => gpus.filter((to) => to !== from).map((to) => gpuPairSubject(from, to)));
    if (wiring !== 'bridges') report.expect(allPairs);
    const present = await expectGpus(context);
    if (wiring === 'bridges') {
      const frame = await context.telemetry.sampleNow();
      if (gpus.every((gpu) => readingsOf(frame, gpu)('nvlink_active_links') === 0))
        return report.incomplete('unsupported', `No NVLink is up. ${DECLARE_NO_NVLINK}`);
    }
    const provider = await chooseProvider(context, 'copy', { rate: 'pair' });
    const { conditions, devices } = await provider.copy(context, {
      gpus: present,
      kind: 'pair',
      ...context.parameters,
    });

    const measured = devices
      .map(({ subject, bytesPerSecond }) => ({
        subject,
        ends: subject.id.split('>'),
        ...summarizeRepeats(bytesPerSecond),
      }))
      // Cards that no bridge joins copy over PCIe, which this check does not judge.
      .filter(({ value }) => wiring !== 'bridges' || value > PCIE_CEILING_BYTES_PER_SECOND);
    if (measured.length === 0 && devices.length > 0) {
      report.incomplete('unsupported', `No pair is faster than PCIe. ${DECLARE_NO_NVLINK}`);
    }
    const pairs = measured.map(({ ends: [from = '', to = ''], value }) => ({ from, to, bytesPerSecond: value }));
    const labels = wiring === 'direct' && !outrunsDirectWiring(gpus, pairs) ? DIRECT_WIRING : undefined;
    wave.set(MATRIX_KEY, { pairs, conditions, labels } satisfies StoredMatrix);
    const { slowGpus } = matrixPattern(pairs);
    for (const { ends, ...rate } of measured) {
      const note = slowGpuNote(slowGpus, ends, gpus);
      report.measure({ metric: 'nvlink_write_bytes_per_second', ...rate, labels, conditions, note });
    }
  },
});
