"""Fails on any wrong case, and on fewer right ones than counts.json records."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections import Counter, defaultdict
from pathlib import Path

from conformance import (
    biomodels,
    delay_models,
    exports,
    petab_suite,
    priors,
    published,
    sbml_suite,
    stochastic_suite,
)
from conformance.cases import run

COUNTS = Path(__file__).with_name("counts.json")
SUITES = (
    published,
    priors,
    delay_models,
    stochastic_suite,
    biomodels,
    exports,
    petab_suite,
    sbml_suite,
)  # the longest cases first
# Wrong on RoadRunner alone, at a draw from the prior; docs/accuracy.md says why. They count and show as
# wrong, and only they do not fail the run.
KNOWN = {("prior-biomodels", name, "roadrunner") for name in ("BIOMD0000000249", "BIOMD0000000569")}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that holds the collections")
    parser.add_argument("--only", default="", help="a regular expression for suite/case, such as 'sbml/009'")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    parser.add_argument("--verbose", action="store_true", help="also list refusals and slow cases")
    parser.add_argument("--record", action="store_true", help="write the counts of this run to counts.json")
    arguments = parser.parse_args()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    cases = [case for suite in SUITES for case in suite.cases(arguments.corpora)]
    if not (cases := [case for case in cases if re.match(arguments.only, f"{case.suite}/{case.name}")]):
        parser.error(f"no cases were found in {arguments.corpora}")
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    total, failed = 0.0, False
    for case, verdicts, seconds in run(cases, arguments.workers):
        total += seconds
        if arguments.verbose and seconds > 3:
            print(f"slow: {case.suite}/{case.name}: {seconds:.0f} s", flush=True)
        for subject, (kind, detail) in verdicts.items():
            tallies[f"{case.suite}: {subject}"][kind] += 1
            failed |= kind == "wrong" and (case.suite, case.name, subject) not in KNOWN
            if kind == "wrong" or (arguments.verbose and detail):
                print(f"{kind}: {case.suite}/{case.name} ({subject}): {detail[:400]}", flush=True)

    recorded = json.loads(COUNTS.read_text())
    print("\n| Check | Cases | Right | Refused | Undecided | Wrong |\n|---|---|---|---|---|---|")
    for name, tally in tallies.items():
        # A record applies to the collection that it was taken on, which its size identifies.
        before = recorded.get(name, {})
        fewest = before["right"] if before.get("cases") == tally.total() else 0
        failed |= tally["right"] < fewest
        right = f"{tally['right']}" + (f", down from {fewest}" if tally["right"] < fewest else "")
        others = " | ".join(str(tally[kind]) for kind in ("refused", "undecided", "wrong"))
        print(f"| {name} | {tally.total()} | {right} | {others} |")
        recorded[name] = {"cases": tally.total(), "right": tally["right"]}
    print(f"\n{'Failed' if failed else 'Passed'}, in {total:.0f} processor seconds.")
    if arguments.record:
        COUNTS.write_text(json.dumps(recorded, indent=2, sort_keys=True) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
