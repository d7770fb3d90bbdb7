"""What the headers of this field's tables mean. A new convention is a new entry here.

Patterns of whole headers see them in lower case, without brackets, spaces, hyphens and underscores.
"""

import re

# Columns that the reader itself uses.
ROLES = {
    "time": "t|times?|timepoints?|elapsed(time)?|time(since|after|post).+",
    "unit of time": "(time|t)units?|timeu|unitoftime",
    "observable": "observable(id)?|variable|species|readout|analyte|dvid|ytype",
    "value": "values?|measurement|mean|average|avg|dv",
    "series": "series",
    # NONMEM and Monolix: a row on which one of these is not 0 holds no measurement.
    "MDV": "mdv",
    "EVID": "evid",
}

# What a column says about an observable, as in `pERK_sd`, `SD pERK`, `pERK (SD)`, or `SD` beside the values.
STATISTICS = {
    "mean": "mean|average|avg",
    "sd": r"s\.?d\.?|std|std?\.? ?dev\.?|standard[ _]?deviation",
    "sem": r"s\.?e(?:\.?m)?\.?|std\.? ?err(?:or)?|standard[ _]?error|sigma|err|error",
    "count": "n",
}

# Cells that stand for a value beyond a limit. Their patterns see them in lower case, without dots and spaces.
BEYOND_LIMITS = {
    "below": "b(lq|ql|loq|ld|dl|lod)|(<|below)?(l?lo[dq]|dl|ql)|nd|(not|non|un)(detect|quantifi)(ed|able)?"
    "|below(the)?(limit|detection(limit)?)",
    "above": "a(lq|ql|loq)|(>|above)?ulo[dq]|saturated|ovrflw|overflow|tntc",
}

# Other simulators' names for an id: whether each is a concentration, and whether an initial value.
FORMS = {
    r"\[(.+)\]": (True, False),
    r"\[(.+)\]_0|init\(\[(.+)\]\)": (True, True),
    r"Values\[(.+)\]|Compartments\[(.+)\]\.Volume|\((.+)\)\.Flux": (False, False),
    r"(\w+)\(\)": (False, False),
    r"Values\[(.+)\]\.InitialValue|Compartments\[(.+)\]\.InitialVolume|init\((\w+)\)": (False, True),
}

# Unused columns that change the meaning of their rows unless they are blank or 0, with what settles each.
QUALIFIERS = {
    "amt|dose|doses|dosage|addl|ii|ss": "Say what it sets with --set ID={column}, or use --dose ID=COLUMN",
    "cens(ored|oring)?|blq|bql|bloq|[lu]?lo[dq]|limit": (
        "Write cells such as <0.5, or name a column of limits with --limit ID={column}"
    ),
    "(is)?(exclude|omit|ignore|outlier|flag(ged)?|(in)?valid|include|keep|mask|reject|discard)d?|use|qc": (
        "Delete the rows that do not count"
    ),
    "dilution(factor)?|background|blank|baseline|(scale|scaling|normali[sz]ation)(factor)?": (
        "Use it in a formula, as in --observe y=a*ID --set a={column}"
    ),
    "weights?|%?cv%?|var(iance)?": "Give a column of SDs in its place",
    "(noise|observable)(parameters|formula|distribution|transformation)|preequilibrationconditionid"
    "|measurement(type|category)|censoringbounds": "Load a PEtab problem by its YAML file",
    "transform(ation|ed)?|islog|log(2|10)?(scale|transformed)": "Give the values as they were measured",
}

# Unused columns that are treatments wherever they vary, even if no value recurs.
TREATMENTS = (
    "treat(ment|ed)?|trt|(simulation)?cond(ition)?(id)?|group|arm|geno(type)?|strain|(cell)?(line|type)|drug|compound|inhibitor"
    "|stim(ulus|ulation)?|ligand|conc(entration)?|temp(erature)?|cmt|compartment|tissue|dvid|ytype"
)

# Unused columns that say nothing about the experiment.
NOTES = (
    "(bio(logical)?|tech(nical)?)?(rep(licate|eat)?|gel|blot|membrane|lane|batch|well|plate|run|trial|index|row)"
    "(s|n[or]|num(ber)?|id|name|#)?|.*(note|comment|remark|date)s?|description|info|source|ref(erence)?"
    "|operator|experimenter|user|author|file(name)?"
)
# The same, if their labels differ only by a number. They may also hold names such as WT and KO.
SAMPLES = "#?(sample|exp(eriment)?|subj(ect)?|mouse|rat|animal|patient|donor|id)(n[or]|num(ber)?|id|name|#)?"

# What many programs write where they have no value.
PLACEHOLDERS = (-99, -999, -9999, -99999)

TOTALS = "(grand)?totals?|sum|mean|average|avg|median|sd|sem|stdev"
REPEAT = r"(?:rep(?:licate|eat)?|exp(?:eriment|t)?|gel|blot|run|trial)[\W_]*(?:\d+|\b[a-z])|[#nry] ?\d+"

_MEASURE = (
    r"(?:[fpnuμmcdk]|femto|pico|nano|micro|milli)?(?:m|mol(?:e|es|ar)?|g|l|s|v|u|iu|da|eq|pa|hz|lit(?:er|re)s?)"
    r"|secs?|seconds?|mins?|minutes?|h|hrs?|hours?|d|days?|mmhg|°c|ppm|%|percent(?:age)?|#|-|1"
    r"|a\.? ?u\.?|r\.? ?u\.?|arb\.?|arbitrary|units?|dimensionless|rel\.?|relative|norm\.?|normali[sz]ed"
    r"|fold(?:[ -](?:change|induction))?|ratio|fraction|of (?:max\.?|maximum|total|control)|intensity|signal"
    r"|(?:molecule|cell|count|item|particle|event|individual|case|number|amount)s?|copies|conc\.?|concentration"
    r"|r[fl]u|mfi|od ?(?:\d{3})?|[cdt]pm|[cp]fu|[fr]pkm|protein|g?dw|(?:[x\u00d7] ?)?(?:10\^|1e)-?\d+"
)
_UNIT = re.compile(rf"(?:{_MEASURE})(?:\^?[-\u2212]?[123])?", re.IGNORECASE)
_PRODUCT = re.compile(rf"/?{_UNIT.pattern}(?:(?: ?[/*·] ?| per |[ .]){_UNIT.pattern}){{0,5}}", re.IGNORECASE)


def is_unit(text: str) -> bool:
    """Such as "nM", "ng/mL" or "% of max". "1 nM" is a dose, and "log10" changes what the numbers mean."""
    return bool(_PRODUCT.fullmatch(text)) and not re.match(r"1(?! ?/|0\^|e)", text)


def is_repeat(text: str) -> bool:
    """Such as "rep 2", "Gel B" or Prism's "Y1"."""
    return bool(re.fullmatch(rf"(?:{REPEAT})\W*", text, re.IGNORECASE))


def look_up(table: dict[str, str], word: str) -> str:
    """The key whose pattern is `word`, or ""."""
    return next((key for key, pattern in table.items() if re.fullmatch(pattern, word)), "")
