import type { CheckContext, Lacks, NodeContext } from '../../../agent/checks/check-runner.js';
import { gpuModelOf } from '../../../shared/catalogue.js';
import { AirworthyError } from '../../../shared/errors.js';
import { limitFor } from '../../../shared/rules/measurement.js';
import type { Capability, LoadProvider, Loads, ProviderRunner, Rate } from './provider.js';
import { loadProviders } from './providers.js';

type Provider<Able extends Capability = never> = LoadProvider & ProviderRunner & Pick<Loads, Able>;

// The runners are loaded with this file, so that an agent never waits for a module while a simulated clock runs.
export const loadedProviders: readonly Provider[] = await Promise.all(
  loadProviders.map(async (provider) => ({ ...provider, ...(await provider.runner()) })),
);

/**
 * The providers with this capability: the wanted one first, then by the lowest `doubtOf`, then in order of preference.
 */
function candidates<Able extends Capability>(
  capability: Able,
  wanted?: string,
  doubtOf: (provider: LoadProvider) => number = () => 0,
): Provider<Able>[] {
  return loadedProviders
    .filter((provider): provider is Provider<Able> => provider.capabilities.includes(capability))
    .sort((a, b) => Number(b.name === wanted) - Number(a.name === wanted) || doubtOf(a) - doubtOf(b));
}

/**
 * Ranks a provider's floor for a model: 0 if published, 1 if derived, 2 if the provider is doubtful there, 3 if absent.
 */
function doubtAbout({ floors, doubtfulOn }: LoadProvider, rate: Rate, model: string): number {
  const floor = limitFor({ limits: floors[rate] ?? [] }, { conditions: { model } });
  if (!floor) return 3;
  return doubtfulOn?.includes(model) ? 2 : Number(floor.derived !== undefined);
}

/** Returns no lack if any provider can run this load. Otherwise it returns one, which says what each provider needs. */
export async function lacksProvider(node: NodeContext, capability: Capability, rate?: Rate): Promise<Lacks> {
  let all: Lacks[number] | undefined;
  for (const { title, lacks } of candidates(capability)) {
    const [lack] = await lacks(node, capability, rate);
    if (!lack) return [];
    if (!all) all = lack;
    else if (!all.what.includes(lack.what)) {
      const what = `${all.what}, and ${title} cannot stand in: ${lack.what}`;
      all = { what, fix: `${all.fix} Or, for ${title}: ${lack.fix}` };
    }
  }
  return all ? [all] : [];
}

type Preference = { rate?: Rate; wanted?: string };

/** The wanted one first, and then the best for `rate` on this node's GPUs. */
function ranked<Able extends Capability>(
  { gpus: [gpu] }: NodeContext,
  capability: Able,
  { rate, wanted }: Preference,
): Provider<Able>[] {
  return candidates(capability, wanted, rate && gpu && ((provider) => doubtAbout(provider, rate, gpuModelOf(gpu))));
}

/** Stops at the first usable provider, because probing one may start a process. */
async function firstUsable<Able extends Capability>(
  node: NodeContext,
  capability: Able,
  preference: Preference,
): Promise<Provider<Able> | undefined> {
  for (const provider of ranked(node, capability, preference))
    if ((await provider.lacks(node, capability, preference.rate)).length === 0) return provider;
  return undefined;
}

/** The name of the provider that `chooseProvider` would pick on this node, if there is one. */
export async function providerOf(node: NodeContext, capability: Capability, preference: Preference): Promise<string[]> {
  const provider = await firstUsable(node, capability, preference);
  return provider ? [provider.name] : [];
}

async function allUsable<Able extends Capability>(
  node: NodeContext,
  capability: Able,
  wanted?: string,
): Promise<Provider<Able>[]> {
  const usable = [];
  for (const provider of candidates(capability, wanted))
    if ((await provider.lacks(node, capability)).length === 0) usable.push(provider);
  return usable;
}

/** The names of the providers that this node can use, its own choice first. */
export async function usableProviders(context: CheckContext<unknown>, capability: Capability): Promise<string[]> {
  return (await allUsable(context, capability, context.step.provider)).map(({ name }) => name);
}

/** Every provider that the node can use, or only the wanted one if it is among them. */
export async function everyProvider<Able extends Capability>(
  node: NodeContext,
  capability: Able,
  wanted?: string,
): Promise<Provider<Able>[]> {
  const usable = await allUsable(node, capability, wanted);
  return usable[0]?.name === wanted ? usable.slice(0, 1) : usable;
}

/**
 * The provider that the step names, or else the best for `rate`, among those that the node has. Members that compute
 * together pass the `usableProviders` of them all as `offers`, and so each makes the same choice.
 */
export async function chooseProvider<Able extends Capability>(
  context: CheckContext<unknown>,
  capability: Able,
  { rate, offers }: { rate?: Rate; offers?: string[][] } = {},
): Promise<Provider<Able>> {
  const wanted = context.step.provider;
  const where = offers ? 'every node of the group' : 'this node';
  const provider = offers
    ? ranked(context, capability, { rate, wanted }).find(({ name }) => offers.every((names) => names.includes(name)))
    : await firstUsable(context, capability, { rate, wanted });
  if (!provider) {
    const problem = `No load provider is usable on ${where}. \`airworthy doctor\` says what a node lacks.`;
    context.report.incomplete('tool-missing', problem);
    throw new AirworthyError('unavailable', problem);
  }
  if (wanted !== undefined && wanted !== provider.name)
    context.report.note(`The plan asks for ${wanted}, which is not usable on ${where}, so ${provider.name} ran.`);
  return provider;
}
