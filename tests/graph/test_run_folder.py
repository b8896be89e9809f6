import pytest

from kernelopt.errors import InputError
from kernelopt.graph.folder import read_recalled, read_run_file


@pytest.mark.parametrize(("name", "read"), [("run.json", read_run_file), ("recalled.json", read_recalled)])
@pytest.mark.parametrize(
    ("content", "words"),
    [('{"format": 99, "patches": []}', "run format 99.*Upgrade"), ("[]", "damaged"), ('{"format', "damaged")],
)
def test_a_newer_or_damaged_file_is_refused_by_name(tmp_path, name, read, content, words):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=words):
        read(tmp_path)
