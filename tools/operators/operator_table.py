"""Rewrites the table of ONNX operators in docs/operators.md from the built library's answers.

Run it as `./dev exec python tools/operators/operator_table.py`. It needs an OpenCL device.
"""

from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

import operator_survey as survey
from operator_survey import FLOATS, SIGNED, TYPES, UNSIGNED

PAGE = Path(__file__).resolve().parents[2] / "docs" / "operators.md"
BEGIN = "<!-- From here, written by tools/operators/operator_table.py -->\n"
END = "<!-- To here -->\n"

TYPES_HEADING = "Types"
DEVICE_HEADINGS = {"cpu": "Tuned on the CPU", "opencl": "On OpenCL"}
NAMED_SETS = {
    "all": TYPES,
    "numbers": (*FLOATS, *SIGNED, *UNSIGNED),
    "floats": FLOATS,
    "integers": (*SIGNED, *UNSIGNED),
    "signed integers": SIGNED,
}

# The text of a cell, by operator.
Column = dict[str, str]


def listed(types: Collection[str]) -> str:
    left = set(types)
    words = []
    for name, members in [*NAMED_SETS.items(), *((dtype, [dtype]) for dtype in TYPES)]:
        if left.issuperset(members):
            words.append(name)
            left.difference_update(members)
    return ", ".join(words)


def describe(types: Collection[str]) -> str:
    """As a list, or as a named set but for one or two, whichever is shorter."""
    ways = [listed(types)]
    for name, members in NAMED_SETS.items():
        missing = [dtype for dtype in members if dtype not in types]
        if set(types) < set(members) and len(missing) <= 2 < len(types):
            ways.append(f"{name} but {' and '.join(missing)}")
    return min(ways, key=len)


def computing_operators() -> list[str]:
    return sorted(name for name in survey.surveyed_operators() if not survey.is_structural(name))


def types_column() -> Column:
    column = dict.fromkeys(survey.surveyed_operators(), "all")
    return column | {op: describe(survey.accepted_samples(op)) for op in computing_operators()}


def device_column(device: str) -> Column:
    column = dict.fromkeys(survey.surveyed_operators(), "no step")
    planned = [name for name in computing_operators() if name not in survey.ON_THE_HOST]
    found = survey.types_with_kernels(planned, device)
    return column | {operator: describe(types) for operator, types in found.items()}


def table(columns: dict[str, Column]) -> str:
    """Operators with the same cells share a row, and the fullest rows come first."""
    groups = defaultdict(list)
    for operator in sorted(survey.surveyed_operators(), key=str.lower):
        groups[tuple(column[operator] for column in columns.values())].append(operator)
    fullest_first = sorted(groups.items(), key=lambda group: -len(group[1]))
    rows = [
        ["Operators", *columns],
        ["---"] * (1 + len(columns)),
        *([", ".join(operators), *cells] for cells, operators in fullest_first),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def split_page() -> tuple[str, str, str]:
    """The prose before, the table, and the prose after."""
    before, rest = PAGE.read_text("utf-8").split(BEGIN)
    written, after = rest.split(END)
    return before, written, after


def written_column(heading: str) -> Column:
    lines = split_page()[1].strip().splitlines()
    headings, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    index = headings.index(heading)
    return {operator: row[index] for row in rows for operator in row[0].split(", ")}


def main() -> None:
    columns = {TYPES_HEADING: types_column()}
    columns |= {heading: device_column(device) for device, heading in DEVICE_HEADINGS.items()}
    before, _, after = split_page()
    PAGE.write_text(f"{before}{BEGIN}\n{table(columns)}\n{END}{after}", "utf-8")


if __name__ == "__main__":
    main()
