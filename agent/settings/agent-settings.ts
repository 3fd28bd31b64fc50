import { z } from 'zod';
import { gpuSpecs } from '../../shared/catalogue.js';
import { limits } from '../../shared/limits.js';
import { durationSchema } from '../../shared/time/duration.js';
import { commandSchema, environmentSchema, serviceUrlSchema } from './common.js';
import { repairSettings } from './repair.js';
import { siteCheckSettings } from './site-checks.js';
import { storageSettings } from './storage.js';
import { telemetrySettings } from './telemetry.js';

const addressSchema = z.string().regex(/^\S+:\d+$/, 'must read HOST:PORT');

const uplinkSettings = {
  collector: z
    .union(
      [addressSchema, z.array(addressSchema).min(1).max(limits.collectorAddresses)],
      'must read HOST:PORT, or be a list of up to 8 such',
    )
    .optional()
    .describe(
      "The collector's HOST:PORT, where it has moved since this node joined, or a list of its and its standbys'",
    ),
  spool: z
    .strictObject({
      maxBytes: z
        .number()
        .int()
        .min(2 ** 16)
        .max(2 ** 40)
        .default(limits.spoolBytes)
        .describe('Past this size the oldest samples are dropped, counted and reported. Results and events stay'),
      keptBytes: z
        .number()
        .int()
        .min(0)
        .max(2 ** 30)
        .default(limits.keptRecordBytes)
        .describe(
          'Room, beside `maxBytes`, for acknowledged events and results, which a standby or a restored collector may lack',
        ),
      fsync: z.boolean().default(true).describe('Flush each commit to the disk, so that it outlives a power cut'),
    })
    .prefault({})
    .describe("The queue on this node's disk for data that the collector has not yet stored"),
};

// YAML reads 12.10 as the number 12.1, so a version is never taken from a number.
const pin = z.string({ error: 'Write the version in quotes, as in "12.8"' }).trim().min(1).optional();

const monitoringSchema = z.strictObject({
  present: z.boolean().default(true).describe('False where the site has no monitoring of its own'),
  prometheusUrl: serviceUrlSchema.describe("The site's Prometheus, or a store with its query API"),
  telegrafUrl: serviceUrlSchema.describe("Telegraf's prometheus_client page, where the site has no Prometheus"),
  alertmanagerUrl: serviceUrlSchema.describe("The site's Alertmanager, which is sent one test alert"),
  nodeLabel: z
    .string()
    .regex(/^[a-zA-Z_]\w*$/, 'Give a Prometheus label name')
    .default('node')
    .describe("The label that holds the node's name there, where scraping renames it"),
  authorizationFile: z.string().optional().describe('A file that holds the Authorization header for these services'),
});

const systemSettings = {
  firmware: z
    .strictObject({
      vbios: pin.describe("Every GPU's VBIOS version"),
      bios: pin.describe('The BIOS version'),
      bmc: pin.describe('The BMC firmware revision'),
      nic: z.record(z.string(), pin).default({}).describe('Adapter firmware, by board id (PSID): MT_0000000838'),
    })
    .prefault({})
    .describe("Required versions (pins). A version that is not pinned must match the fleet's majority"),
  stack: z
    .strictObject({
      driver: pin.describe('The NVIDIA driver version'),
      cuda: pin.describe('The newest CUDA that the driver supports'),
      cudaToolkit: pin.describe('The toolkit in /usr/local/cuda, or "none"'),
      nccl: pin.describe('The system\'s NCCL library, or "none"'),
      containerRuntime: pin.describe(
        'The container runtime, as system.stack prints it: "containerd 1.7.27, nvidia-ctk 1.17.8"',
      ),
      orchestrator: pin.describe('The orchestrator, as system.stack prints it: "slurm 24.11.5"'),
      fingerprint: pin.describe('Pins the whole stack at once. Copy it from the certificate of a correct node'),
    })
    .prefault({})
    .describe("Required versions (pins). A version that is not pinned must match the fleet's majority"),
  system: z
    .strictObject({
      cpuCount: z.int().min(1).max(65_536).optional().describe("Logical CPUs. Default: the fleet's majority"),
      memoryGib: z
        .number()
        .positive()
        .max(1_000_000)
        .optional()
        .describe('Installed memory in GiB. If unset, it is only compared with peers'),
      mig: z.boolean().default(false).describe('Whether MIG mode should be on'),
      kernelModules: z
        .array(z.string().regex(/^[\w-]+$/, 'Give a module name'))
        .default([])
        .describe('Modules that must be loaded beside the driver: nvidia_peermem, nvidia_fs'),
      fabricManager: z
        .enum(['auto', 'required', 'elsewhere'])
        .default('auto')
        .describe('`auto` requires it where there are NVSwitches; `elsewhere` where a hypervisor runs it'),
      imex: z
        .enum(['static', 'job-channels', 'per-job'])
        .default('static')
        .describe(
          'On an NVLink rack: the scheduler makes a channel for each job (`job-channels`), or also starts the daemon (`per-job`)',
        ),
    })
    .prefault({}),
  monitoring: monitoringSchema.prefault({}),
};

const gpuSettings = {
  gpu: z
    .strictObject({
      count: z
        .int()
        .min(0)
        .max(64)
        .optional()
        .describe('How many GPUs the node must have; 0 declares that it has none'),
      model: z
        .lazy(() => z.enum(gpuSpecs.map(({ id }) => id)))
        .optional()
        .describe('The model that every GPU must be. Default: the most common one'),
      powerLimit: z
        .number()
        .positive()
        .max(100_000)
        .optional()
        .describe("The site's power limit in watts. Default: the GPU's own default"),
      nvlinks: z
        .int()
        .min(0)
        .max(1024)
        .optional()
        .describe("Links that must be up on each GPU; 0 declares no NVLink. Default: the model's"),
      nvlinkDomain: z
        .boolean()
        .optional()
        .describe('Whether NVLink reaches other nodes, as in an NVL72 rack. Default: what the GPUs report'),
      clique: z
        .int()
        .min(1)
        .max(2 ** 32 - 1)
        .optional()
        .describe("The NVLink partition that the tray must be in. Default: that of most of its rack's trays"),
      pcieGeneration: z
        .int()
        .min(1)
        .max(7)
        .optional()
        .describe("The slots' PCIe generation, where older than the GPU's"),
    })
    .prefault({}),
};

const deviceName = z.string().regex(/^\w[\w.@:-]*$/, 'is not a device name');
const gigabits = z.number().positive().max(100_000);

const fabricSettings = {
  ethernet: z
    .strictObject({
      nics: z
        .record(deviceName, z.strictObject({ gbps: gigabits.optional().describe('Its speed, in Gb/s') }).prefault({}))
        .default({})
        .describe('The NICs that must be up, by name. Default: those that are up or hold an address'),
      throughputGbps: gigabits
        .optional()
        .describe(
          "The line rate that iperf3 is compared with, in Gb/s. Default: the speed of the node's NIC, or of one member of its bond",
        ),
    })
    .prefault({})
    .describe('Ethernet interfaces'),
  dns: z
    .strictObject({
      names: z
        .array(z.string().regex(/^\w[\w.-]{0,252}$/, 'is not a host name'))
        .optional()
        .describe('Names that jobs depend on, such as the object store. An empty list declares that there are none'),
      server: z
        .string()
        .optional()
        .describe("The server to ask, as address or address:port; else the system's resolver"),
    })
    .prefault({})
    .describe('Name resolution'),
  fabric: z
    .strictObject({
      present: z.boolean().default(true).describe('False declares that the node has no InfiniBand or RoCE fabric'),
      ports: z
        .array(deviceName)
        .min(1)
        .optional()
        .describe('The compute rails in order, as mlx5_0, or mlx5_0:2 for a second port. Default: found in sysfs'),
      gbps: gigabits.optional().describe("Each rail's rate, in Gb/s. Default: that of the node's fastest rail"),
      gidIndex: z
        .int()
        .min(0)
        .max(255)
        .optional()
        .describe("The GID index for RoCE. Default: each port's RoCE v2 IPv4 entry"),
      gpus: z
        .record(deviceName, z.int().min(0).max(1023))
        .default({})
        .describe('The index of the GPU that each port serves. Default: the nearest on the PCI bus'),
      dmabuf: z
        .boolean()
        .optional()
        .describe('Register GPU memory by DMA-BUF. Default: on, unless a peer-memory module is loaded'),
      dataDirect: z
        .boolean()
        .optional()
        .describe("Reach GPU memory by ConnectX-8's Data Direct. Default: on, if the node has it"),
      trafficClass: z.int().min(0).max(255).optional().describe("perftest's --tclass on RoCE. Default: NCCL_IB_TC"),
      serviceLevel: z.int().min(0).max(15).optional().describe("perftest's --sl. Default: NCCL_IB_SL"),
      ncclEnv: environmentSchema.describe('Environment for collectives, such as NCCL_IB_HCA and NCCL_SOCKET_IFNAME'),
    })
    .prefault({})
    .describe('The InfiniBand or RoCE fabric'),
  testPorts: z
    .strictObject({
      first: z.int().min(1024).max(64_000).default(18_600).describe('The lowest port'),
      count: z.int().min(32).max(1500).default(400).describe('How many ports'),
    })
    .prefault({})
    .describe('The TCP ports on which iperf3 and perftest listen while a paired check runs'),
  launcher: z
    .strictObject({
      kind: z
        .enum(['srun', 'mpirun'])
        .optional()
        .describe('What starts a job across nodes; mpirun is that of Open MPI'),
      args: z.array(z.string()).default([]).describe('Further arguments, such as --mpi=pmix or --reservation=burn-in'),
      gpus: z.boolean().default(true).describe('Ask srun for GPUs; false where Slurm does not manage them'),
    })
    .prefault({})
    .describe("The site's launcher, for collectives and other jobs across nodes"),
};

const workloadsSchema = z.strictObject({
  python: z
    .string()
    .regex(/^[^-=][^=]*$/, 'is not a program')
    .default('python3')
    .describe('A Python with PyTorch 2.6 or later; inside the container where there is one'),
  container: z
    .array(z.string().min(1))
    .default([])
    .describe('The arguments that start a container. They must mount {programs} and {lease}, and name {image}'),
  image: z
    .string()
    .regex(/^[^-\s]\S*$/, 'is not an image')
    .optional()
    .describe('What {image} stands for: a name with its digest, the path of an image file, or a local Docker tag'),
  env: environmentSchema.describe('Added to the environment of every workload'),
  scheduler: z.boolean().default(true).describe('Start training through srun, where that is the launcher'),
  port: z.int().min(1024).max(65_534).default(29_610).describe('torchrun listens on this port and the next'),
  stall: durationSchema('1s', '1d')
    .default(300)
    .describe('How long a workload may make no progress before it counts as hung'),
  checkpointDir: z
    .string()
    .startsWith('/')
    .optional()
    .describe('A folder that all nodes share, in which training.recovery makes and removes one of its own'),
  rebootHook: commandSchema
    .optional()
    .describe('A command that reboots this node. Setting it lets training.recovery do so in a disruptive wave'),
  device: z
    .enum(['cuda', 'cpu'])
    .default('cuda')
    .describe('cpu tries the workloads without a GPU, and passes no check'),
  cpuWorkers: z.int().min(1).max(64).default(1).describe('How many workers take the place of GPUs on cpu'),
});

const workloadSettings = {
  workloads: workloadsSchema
    .superRefine(({ container, image }, context) => {
      const refuse = (key: string, message: string): void => context.addIssue({ code: 'custom', path: [key], message });
      if (container.length === 0) {
        if (image) refuse('image', 'is set, but there is no container to run it');
        return;
      }
      if (!image) refuse('image', 'must name the image of the container');
      for (const placeholder of ['{programs}', '{lease}', '{image}'])
        if (!container.some((argument) => argument.includes(placeholder))) refuse('container', `lacks ${placeholder}`);
    })
    .prefault({})
    .describe('How the built-in PyTorch workloads run'),
};

/** A node's own configuration. Only it says what may be written to, unplugged or killed. */
export const agentSettingsSchema = z.strictObject({
  version: z.literal(1).default(1),
  name: z.string().min(1).max(253).optional().describe("The node's name. Default: its host name"),
  address: z
    .string()
    .optional()
    .describe('Where other nodes reach this one. Default: its address on the route to the collector'),
  rack: z.string().optional().describe("The node's rack, where the collector's inventory does not give it"),
  labels: z
    .record(z.string(), z.string())
    .default({})
    .describe('Labels by which to select nodes, as in `wave start --label k=v`'),
  dataDir: z.string().optional().describe("The folder for the node's identity and spool"),
  tools: z.record(z.string(), z.string()).default({}).describe('Paths of tools that are not on PATH, by name'),
  settle: durationSchema('0s', '1h')
    .default(60)
    .describe('How long GPUs rest after full load, before the next measurement'),
  ...uplinkSettings,
  ...telemetrySettings,
  ...systemSettings,
  ...gpuSettings,
  ...fabricSettings,
  ...storageSettings,
  ...workloadSettings,
  ...siteCheckSettings,
  ...repairSettings,
});

export type AgentSettings = z.output<typeof agentSettingsSchema>;
