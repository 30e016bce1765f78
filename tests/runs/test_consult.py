from cic.codex.scripted_model import script


def test_consult_reads_the_workspace_and_reports_usage_and_quota(in_process_server, model):
    steps = script({"sh": "cat a.txt"}, {"say": {"summary": "It says one.", "questions": ["Why?"]}})
    result = in_process_server().call("codex_consult", question=f"What is in a.txt? {steps}")

    assert (result["summary"], result["questions"]) == ("It says one.", ["Why?"])
    assert model.was_sent("What is in a.txt?")
    assert result["raw_response"]["text"] is None
    meta = result["meta"]
    assert (meta["tier"], meta["sandbox"], meta["usage"]["total_tokens"]) == (
        "consult",
        "read-only",
        220,
    )
    assert meta["rate_limit"]["source"] == "current_run"
    assert meta["rate_limit"]["primary"]["remaining_percent"] == 87.5


def test_prose_is_accepted_and_full_detail_has_the_raw_text(in_process_server):
    result = in_process_server().call(
        "codex_consult", question=script({"say": "Plain words."}), detail="full"
    )

    assert result["summary"] == result["raw_response"]["text"] == "Plain words."
    assert result["raw_response"]["session_id"] == result["meta"]["session_id"]


def test_an_empty_answer_is_an_error(in_process_server):
    result = in_process_server().call("codex_consult", question=script({"say": " "}))

    assert result["error"]["code"] == "invalid_json"


def test_the_question_goes_as_typed_and_the_answer_is_redacted(in_process_server, model):
    token = "ghp_" + "a1B2c3" * 6
    steps = script({"say": {"summary": f"\x1b[31mIt is {token}"}})
    result = in_process_server().call(
        "codex_consult", question=f"{token} {steps}", extra_context="naïve\r\n"
    )

    assert model.was_sent(token)
    assert model.was_sent("naïve\r\n")
    assert result["summary"] == "It is [redacted: secret value]"


def test_consult_needs_no_repository(world, in_process_server):
    folder = world.top / "plain folder"
    folder.mkdir()

    assert in_process_server(cwd=folder).call("codex_consult", question="Hello?")["meta"][
        "cwd"
    ] == str(folder)
