"""The table in docs/operators.md says what the library does."""

import operator_survey as survey
import operator_table as table

STALE = "the page is stale: run ./dev exec python tools/operators/operator_table.py"


def test_it_lists_every_operator_with_its_types():
    assert table.written_column(table.TYPES_HEADING) == table.types_column(), STALE


def test_it_says_which_types_have_kernels(onnx_device):
    kind = onnx_device.partition(":")[0]
    assert table.written_column(table.DEVICE_HEADINGS[kind]) == table.device_column(kind), STALE


def test_the_survey_tells_known_operators_from_unknown_ones():
    assert survey.is_known("Conv")
    assert not survey.is_known("Frobnicate")
