import '../../../subsystems/index.js';
import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { systemClock } from '../../../shared/time/clock.js';
import { linkOverPort } from './link.js';
import { Naps } from './naps.js';
import { type MainSide, Receiver } from './receiver.js';

const port = parentPort as MessagePort;
const main = linkOverPort<MainSide>(port, () => receiver);
const receiver: Receiver = new Receiver(workerData, main, systemClock, new Naps());
