import { stringify } from 'yaml';
import { AirworthyError } from '../../shared/errors.js';
import { policyFor } from '../../shared/policy/policy.js';
import { builtInPlan, builtInPlanNames } from '../../subsystems/plans.js';
import { addExamples, type DefineCommand } from '../command.js';
import { contractTemplate } from '../contract-template.js';
import { burnOption, loadPlan, loadPolicyChanges, PLAN_HELP } from '../load-plan.js';
import { printDocument, printJson, printTable } from '../terminal.js';

export const define: DefineCommand = (command) => {
  command
    .argument('[plan]', `${PLAN_HELP}; without one, list the built-in plans`)
    .addOption(burnOption())
    .option('--rules', "print the rules of the plan's checks instead of the plan")
    .option('--template <model>', 'print a short policy for this GPU model, with the figures that a contract sets')
    .option('--policy <file>', 'with --rules: apply these changes to the default policy')
    .option('--json', 'print one JSON document')
    .action(
      async (
        name: string | undefined,
        flags: { burn?: number; rules?: boolean; template?: string; policy?: string; json?: boolean },
      ) => {
        if (name === undefined) {
          if ((flags.rules ?? flags.template ?? flags.policy ?? flags.burn) !== undefined)
            throw new AirworthyError('invalid-input', `name the plan that the options apply to: ${PLAN_HELP}`);
          const plans = builtInPlanNames.map((one) => ({ name: one, description: builtInPlan(one).description ?? '' }));
          return flags.json
            ? printJson({ plans })
            : printTable(
                ['plan', 'holds'],
                plans.map((plan) => [plan.name, plan.description]),
              );
        }
        const plan = await loadPlan(name, flags.burn);
        const { policy } = await loadPolicyChanges(flags.policy);
        if (flags.template !== undefined) {
          const template = contractTemplate(plan, policy, flags.template);
          return flags.json ? printJson({ template }) : printDocument(template);
        }
        const document = flags.rules
          ? policyFor(
              policy,
              plan.checks.map(({ check }) => check),
            )
          : plan;
        if (flags.json) printJson(document);
        else printDocument(stringify(document, { aliasDuplicateObjects: false }));
      },
    );
  addExamples(
    command,
    'airworthy plan standard > our-plan.yaml',
    'airworthy plan acceptance --template h200-sxm > our-policy.yaml',
    'airworthy plan quick --rules',
  );
};
