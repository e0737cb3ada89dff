"""Log-odds for each sign of need, written by bench/fit_need.py. Counts enter as logarithms."""

TEXT_WEIGHTS = {
    "base": -5.26,
    "reply": 5.04,
    "code": 1.88,
    "search": 0.87,
    "lines in a reply": 0.48,
    "lines of code": -0.22,
    "lines": 0.78,
    "no lines": -2.80,
    "names": 0.11,
    "size of a reply": -0.60,
    "recurring": 1.37,
    "age": -0.32,
    "age of a reply": -0.15,
    "since quoted": -0.27,
    "since its file was named": -0.16,
    "before the brief": -0.86,
    "finished": -0.26,
}

NAME_WEIGHTS = {
    "base": -2.02,
    "count": 0.18,
    "spread": 0.42,
    "written": 1.83,
    "length": -0.01,
    "file": 0.33,
    "path": -0.11,
    "dotted": -0.03,
    "numeric": -0.55,
    "names beside": -0.29,
    "code": 0.29,
    "since quoted": -0.60,
    "finished": -0.76,
}
