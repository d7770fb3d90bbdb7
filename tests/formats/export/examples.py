"""Small problems with synthetic data, and results at chosen points."""

import numpy as np
import pandas as pd

import sbml_infer as si
from sbml_infer.engines.task import Period
from sbml_infer.model.expression import ONE
from sbml_infer.problem.description import Description, Observable
from sbml_infer.problem.space import Parameter

MATH = '<math xmlns="http://www.w3.org/1998/Math/MathML">'
# A -> B at the rate k A, in a volume of 2. So [A] = A0 exp(-k t), and B's amount gains 2 (A0 - [A]).
DECAY = f"""<?xml version='1.0' encoding='UTF-8'?>
<!-- typed by Åsa -->
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
  <model id="decay" metaid="m">
    <notes><body xmlns="http://www.w3.org/1999/xhtml"><p>µ &amp; more</p></body></notes>
    <annotation><x:own xmlns:x="urn:example" value="1"><x:parameter id="k" value="7"/></x:own></annotation>
    <listOfCompartments><compartment id="cell" size='2'/></listOfCompartments>
    <listOfSpecies>
      <species id="A" name="a > b" compartment="cell" initialAmount = "6"/>
      <species id="B" compartment="cell" initialConcentration="0.5" hasOnlySubstanceUnits="true"/>
    </listOfSpecies>
    <listOfParameters>
      <!-- not the k of the reaction -->
      <parameter id="k" value="0.12345678901234567"/>
      <parameter id="derived"/>
      <parameter id="kept"/>
    </listOfParameters>
    <listOfInitialAssignments>
      <initialAssignment symbol="derived">{MATH}<ci>k</ci></math></initialAssignment>
      <initialAssignment symbol="kept">{MATH}<ci>k</ci></math></initialAssignment>
    </listOfInitialAssignments>
    <listOfReactions>
      <reaction id="J" reversible="false">
        <listOfReactants><speciesReference species="A"/></listOfReactants>
        <listOfProducts><speciesReference species="B"/></listOfProducts>
        <kineticLaw>
          {MATH}<apply><times/><ci>cell</ci><ci>k</ci><ci>A</ci></apply></math>
          <listOfParameters><parameter id="k" value="0.5"/></listOfParameters>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
"""


def problem(model, values, observe, experiments=None, times=(0.0, 1.0, 2.0), priors=None, **fields):
    """Estimates `values`. `experiments` holds, by name, pairs of a start and formulas by id."""
    model = model if isinstance(model, si.Model) else si.Model(model)
    extra = [*values, *fields.get("fixed", ())]
    periods = {
        name: tuple(
            Period(start, {target: model.parse(str(x), extra) for target, x in changes.items()})
            for start, changes in steps
        )
        for name, steps in (experiments or {"only": [(0.0, {})]}).items()
    }
    observables = {name: Observable(model.parse(text, extra), ONE) for name, text in observe.items()}
    rows = [(o, e, t, 1.0, o) for o in observables for e in periods for t in times]
    table = pd.DataFrame(rows, columns=["observable", "experiment", "time", "value", "series"])
    parameters = tuple(
        Parameter(name, (priors or {}).get(name, si.Uniform(0, 100)), 1.0, False) for name in values
    )
    return si.Problem.from_description(
        Description(model, parameters, observables, periods, table, **fields), "roadrunner"
    )


def result_at(problem, best):
    """Synthetic draws around `best`, whose own median is another point."""
    best = np.array(best, float)
    draws = best * np.random.default_rng(0).uniform(1, 1.2, (200, len(best)))
    value = problem.log_likelihood(best)
    return si.Posterior.from_particles(problem, draws, np.zeros(200), best=best, log_likelihood=value)


def result(model, values, observe, *args, **kwargs):
    return result_at(problem(model, values, observe, *args, **kwargs), list(values.values()))


def dosed():
    """x' = basal + gain dose - k x, equilibrated without a dose."""
    model = si.Model.from_antimony(
        "compartment cell = 3; species x in cell = 9; basal = 1; gain = 1; dose = 5; k = 1\n"
        "make: -> x; cell * (basal + gain * dose); lose: x -> ; cell * k * x"
    )
    experiments = {f"dose {dose}": [(-np.inf, {"dose": 0}), (0.0, {"dose": dose})] for dose in (0.5, 2, 8)}
    values = {"basal": 0.7, "gain": 1.5, "k": 0.4, "scale": 2.0}
    return result(model, values, {"signal": "scale * x"}, experiments, (0.0, 1.0, 2.5, 7.0, np.inf))


def dosed_signal(dose, time):
    return 2 * (0.7 + 1.5 * dose * (1 - np.exp(-0.4 * time))) / 0.4
