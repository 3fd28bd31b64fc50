// Made-up files of the kinds that the guide's readers already have.
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { readFixture } from './environment.js';
import { writeTrainingLog } from './telemetry-log.js';

const NODES = ['gpu01', 'gpu02', 'gpu03', 'gpu04', 'gpu05', 'gpu06', 'gpu07', 'gpu08'];
const GPUS = [0, 1, 2, 3, 4, 5, 6, 7];

function allReduceLog(node, busGBps) {
  const ranks = GPUS.map(
    (gpu) => `#  Rank  ${gpu} Group  0 Pid 4101 on ${node} device  ${gpu} [0x${gpu + 1}8] NVIDIA H200`,
  );
  const rows = [2 ** 31, 2 ** 32, 2 ** 33].map((bytes) => {
    const rate = busGBps / 1.75;
    const result = `${(bytes / rate / 1000).toFixed(1)}  ${rate.toFixed(2)}  ${busGBps.toFixed(2)}  0`;
    return `  ${bytes}  ${bytes / 4}  float  sum  -1  ${result}  ${result}`;
  });
  return readFixture('tools/nccl-tests/ok-all-reduce.log')
    .replace('nGpus 1', 'nGpus 8')
    .replace(/(# {2}Rank.*\n)+/, `${ranks.join('\n')}\n`)
    .replace(/(^[^#\n].*\n)+/m, `${rows.join('\n')}\n`)
    .replace('48.25', String(busGBps));
}

function kernelLog(node, hasLostGpu) {
  const booted = `2026-03-01T06:00:00+0000 ${node} kernel: NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.133.20\n`;
  const [xid] = readFixture('tools/kernel-log/fault-lost-gpu.log').match(/.*\n/);
  return hasLostGpu ? booted + xid.replace(' n1 ', ` ${node} `) : booted;
}

export function writeGuideFiles(folder) {
  const hot = ({ gpu, celsius, isLoaded }) => (gpu === 3 && isLoaded ? { celsius: celsius + 18 } : {});
  const rows = NODES.flatMap((node, at) =>
    GPUS.map((gpu) => `${node},${gpu},${node === 'gpu07' && gpu === 2 ? 612 : 688 + ((at * 5 + gpu * 3) % 7)}`),
  );
  const files = {
    'gpu01.csv': readFileSync(writeTrainingLog({ change: hot })),
    'results.csv': `node,gpu,tflops\n${rows.join('\n')}\n`,
    'smi.txt': readFixture('tools/nvidia-smi-text/ok-h100-580.txt'),
    'jobs.txt':
      'JobID|User|State|Start|End|NodeList|AllocTRES|JobName\n' +
      '4711|ml|FAILED|1772352000|1772359800|gpu[01-02]|gres/gpu=16,node=2|pretrain\n',
    'slurm-4711.out': readFixture('jobs/srun-cuda-error.txt').replace(/ n(\d):/g, ' gpu0$1:'),
  };
  for (const [at, node] of NODES.entries()) {
    files[`logs/${node}/all_reduce.log`] = allReduceLog(node, node === 'gpu05' ? 431 : 479 + (at % 3));
    files[`logs/${node}/kernel.log`] = kernelLog(node, node === 'gpu02');
  }
  for (const [path, contents] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), contents);
  }
}
