import json
from pathlib import Path

import pytest

from judgeline.config.inputs import InputOptions
from judgeline.config.judging import JudgeOptions
from judgeline.readers.reader import Reader


@pytest.fixture
def read():
    """The cases of a path, or of rows saved as JSONL. Notices gather in `read.notices`."""

    def cases(given, *field, paths=True, **options):
        if not isinstance(given, str):
            Path("cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in given))
            given = "cases.jsonl"
        judging = {
            name: options.pop(name) for name in {*options} & {*JudgeOptions.__struct_fields__}
        }
        inputs = InputOptions(field=field, **options)
        cases.notices.clear()
        reader = Reader(inputs, JudgeOptions(**judging), cases.notices.append, paths=paths)
        return list(reader.files(given.split()))

    cases.notices = []
    return cases
