from dataclasses import replace


def variant(problem, **changes):
    """The problem with other fields in its description."""
    return problem.from_description(replace(problem.description, **changes), *problem.settings)
