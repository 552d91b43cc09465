"""What the names of Python, R, Stan and PyMC are called here."""

_WRITTEN_HERE = {
    "true": "True TRUE",
    "false": "False FALSE",
    "inf": "Inf infinity",
    "missing(x)": "None NULL NA NaN nan isnan is_na isna is_nan",
    "a if condition else b": "ifelse if_else where",
    "x in [a, b]": "in isin",
    "x ** y": "pow power",
    "log(x)": "ln",
    "log(p / (1 - p))": "logit qlogis",
    "sigmoid(x)": "inv_logit invlogit expit plogis",
    "normal_cdf(x)": "Phi pnorm",
    "logsumexp(table)": "log_sum_exp",
    "min(a, b)": "minimum fmin pmin",
    "max(a, b)": "maximum fmax pmax",
    "argmax(-table)": "argmin",
    "x - x % 1": "floor",
    "previous(x)": "lag shift prev",
    "chance(p)": "bernoulli Bernoulli dbern",
    "chance(table)": "categorical Categorical dcat",
    "logistic(score)": "bernoulli_logit",
    "softmax(utility)": "categorical_logit",
    "normal(mean, sd)": "dnorm gaussian N",
    "student_t(1, centre, scale)": "cauchy Cauchy",
    "student_t(1, 0, scale, min = 0)": "halfcauchy half_cauchy HalfCauchy",
    "ordered(score, first_cut, gap, …)": "ordered_logistic OrderedLogistic polr",
    "integer": "int",
    "number": "real float double numeric",
    "bool": "boolean logical",
}
_HINTS = {name: f"write `{ours}`" for ours, theirs in _WRITTEN_HERE.items() for name in theirs.split()}


def other_name(name: str) -> str | None:
    return _HINTS.get(name)
