import json
import shutil
from pathlib import Path

import pytest

from kernelopt.records.roles import BudgetSpent, ReplyPending

from .inputs import ANALYZER, CODER, FOLD, LAUNCH
from .scripted import coded


def pending(call, given):
    with pytest.raises(ReplyPending) as caught:
        call(given)
    request = Path(caught.value.request)
    return request, request.with_name(request.name.replace("request", "reply"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_request_is_answered_by_a_file_in_a_moved_folder(agents, server, tmp_path, encoding):
    request, reply = pending(agents(model="handoff").code, CODER)
    text = request.read_text()
    assert f"`{reply.name}`" in text and '"required":["patches"]' in text and str(tmp_path) not in text
    header = {"patches": [{"description": "wider × 4"}], "author": "some-model"}
    answer = f"Notes.\n```json\n{json.dumps(header, ensure_ascii=False)}\n```\n```python\n{LAUNCH}\n```"
    reply.write_text(answer, encoding, newline="\r\n")
    shutil.move(tmp_path / "run", tmp_path / "moved")
    roles = agents(model="handoff", folder="moved")
    (patch,) = roles.code(CODER).patches
    assert (patch.source, patch.author, patch.description) == (
        LAUNCH + "\n",
        "handoff:some-model",
        "wider × 4",
    )
    assert roles.code(CODER).patches == [patch]
    assert not list((tmp_path / "moved/handoff").glob("*.md")) and not server.requests
    usage = roles.usage()
    assert (usage.calls, usage.input_tokens, usage.estimated) == (1, -(-len(text) // 3), True)


def test_an_invalid_reply_stays_pending_with_the_reason(agents, caplog):
    roles = agents(model="handoff")
    request, reply = pending(roles.analyze, ANALYZER)
    for text, words in [('{"ranking": [1,]}', "JSON is broken"), ('{"ranking": ["b7"]}', "no target 'b7'")]:
        reply.write_text(text)
        pending(roles.analyze, ANALYZER)
        assert words in request.read_text().splitlines()[0] and words in caplog.text
        assert reply.read_text() == text
    reply.write_text(json.dumps({"ranking": [FOLD.id]}))
    assert roles.analyze(ANALYZER).targets[0] == FOLD
    assert roles.usage().calls == 1


def test_no_request_is_written_beyond_the_token_budget(agents, tmp_path):
    with pytest.raises(BudgetSpent):
        agents(model="handoff", max_tokens=100).code(CODER)
    assert not (tmp_path / "run/handoff").exists()


def test_one_role_alone_may_be_handed_off(agents):
    roles = agents([{"ranking": [FOLD.id]}], roles={"coder": "handoff"})
    assert roles.analyze(ANALYZER).targets[0] == FOLD
    pending(roles.code, CODER)[1].write_text(coded(LAUNCH))
    assert roles.code(CODER).patches[0].author == "handoff"
