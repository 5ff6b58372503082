"""A label means the same in an input file and in a review sheet."""

import pytest

from judgeline.analysis.labelling.readback import labelled
from judgeline.analysis.labelling.review import review_sheet
from judgeline.config.analysis import ReviewOptions
from judgeline.records import UsageError

GRADES = "correct/incorrect/not_attempted"


def from_file(judge, scale, cell):
    (result,) = judge([{"input": "i", "output": "o", "label": cell}], scale=scale)
    return result.error.message if result.error and result.error.kind == "input" else result.label


def from_sheet(judge, scale, cell):
    results = judge([{"input": "i", "output": "o"}], scale=scale)
    header, row = review_sheet(results, ReviewOptions())
    filled = dict(zip(header, row, strict=True)) | {"label": cell}
    try:
        (result,) = labelled(results, {"ann.csv": [filled]}, print)
    except UsageError as error:
        return str(error)
    return result.labels[0].value


@pytest.mark.parametrize("read", [from_file, from_sheet])
class TestBothReaders:
    @pytest.mark.parametrize(
        ("scale", "cell", "label"),
        [
            (GRADES, "not-attempted", "not_attempted"),
            (GRADES, "Not Attempted.", "not_attempted"),
            (GRADES, "NotAttempted", "not_attempted"),
            ("-5-5", "\N{MINUS SIGN}2,5", -2.5),
            ("0-1000", "0,125", 0.125),
            ("0-1000", "1000", 1000),
            ("1-5", "４", 4),
            ("pass/fail", "TRUE", 1),
            ("pass/fail", "Fail.", 0),
        ],
    )
    def test_read_a_label_alike(self, read, judge, scale, cell, label):
        assert read(judge, scale, cell) == label

    @pytest.mark.parametrize(
        ("scale", "cell", "cause"),
        [
            ("0-1000", "1,000", "'1,000' is ambiguous"),
            ("1-5", "2,500", "Write 2500 or 2.5."),
            ("0-1000", "1_0", "a number"),
            ("A+/B+/C", "A-", "A+, B+"),
        ],
    )
    def test_refuse_what_they_would_have_to_guess(self, read, judge, scale, cell, cause):
        assert cause in read(judge, scale, cell)


def test_a_cell_of_several_labels_may_be_ambiguous_too(judge, tmp_path):
    (tmp_path / "cases.csv").write_text('input,output,labels\ni,o,"1,000"\n')
    (result,) = judge(tmp_path / "cases.csv", scale="0-1000")
    assert "ambiguous" in result.error.message


@pytest.mark.parametrize("cell", ["B", "Output B", "response_b", "[[B>A]]"])
def test_a_sheet_names_an_output_as_a_file_does(judge, cell):
    results = judge([{"input": "i", "output_1": "one", "output_2": "two", "label": cell}])
    header, row = review_sheet(results, ReviewOptions())
    filled = dict(zip(header, row, strict=True)) | {"label": cell}

    (result,) = labelled(results, {"ann.csv": [filled]}, print)

    assert result.label == 2
    assert (result.output_1, result.output_2)[result.labels[0].value - 1] == filled["output B"]
