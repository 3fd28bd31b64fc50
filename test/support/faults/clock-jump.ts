// Preloaded into a process: each line `jump MS` on its stdin sets how far its wall clock is from the truth.
import { createInterface } from 'node:readline';
import { getEnvironmentData, isMainThread, setEnvironmentData } from 'node:worker_threads';

const trueNow = Date.now;
// Shared, so that the clock of every thread jumps.
const offsetMs = isMainThread ? new Float64Array(new SharedArrayBuffer(8)) : getEnvironmentData('clock');
setEnvironmentData('clock', offsetMs);
Date.now = () => trueNow() + offsetMs[0];

if (isMainThread) {
  createInterface(process.stdin).on('line', (line) => {
    if (line.startsWith('jump ')) offsetMs[0] = Number(line.slice(5));
  });
  process.stdin.unref();
}
