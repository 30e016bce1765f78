import json

from cic.codex.scripted_model import script
from cic.jobs import context
from tests.sandbox.test_images import png, sent
from tests.support.turns import prompts, result_of
from tests.support.world import write


def echo(**event):
    return f"echo '{json.dumps(event)}'"


def test_the_terminal_event_decides_and_not_the_exit_status(world, in_process_server):
    said = echo(type="item.completed", item={"type": "agent_message", "text": "Said."})
    failed = echo(type="turn.failed", error={"message": "It broke after 14012 tokens."})
    cases = {
        "failed": (f"{said}; {failed}; exit 0", "nonzero_exit"),
        "unfinished": (f"{said}; exit 0", "nonzero_exit"),
        "stderr": (f"{failed} >&2; {said}; {echo(type='turn.completed')}; exit 1", None),
        "bare": (f'{said}; printf \'{{"type": "turn.completed"}}\'; exit', None),
    }
    branches = "".join(f"*case-{name}*) {body};; " for name, (body, _) in cases.items())
    server = in_process_server(codex_bin=world.fake_codex(f'case "$(cat)" in {branches}esac'))

    for name, (_, code) in cases.items():
        result = server.call("codex_consult", question=f"case-{name}")
        assert (result.get("error", {}).get("code"), result["summary"]) == (code, "Said."), name


def test_a_big_prompt_goes_by_stdin_and_a_follow_up_counts_its_own_tokens(in_process_server, model):
    server, pasted = in_process_server(), "word " * 39_000 + "the end"

    first = server.call("codex_consult", question=script({"sh": "true"}), extra_context=pasted)
    second = server.call("codex_consult", question=script({}), follow_up=first["meta"]["job_id"])

    assert model.was_sent(pasted)
    assert second["meta"]["session_id"] == first["meta"]["session_id"]
    assert [run["meta"]["usage"]["total_tokens"] for run in (first, second)] == [220, 110]


def test_a_start_that_loses_a_race_for_a_hidden_file_is_repeated(world, in_process_server, model):
    tried = world.top / "tried"
    lose = f"""touch {tried}; echo "bwrap: Can't create file at x.sqlite-wal" >&2; exit 1"""
    server = in_process_server(codex_bin=world.fake_codex(f"[ -e {tried} ] || {{ {lose}; }}"))

    result = server.call("codex_consult", question="Hello?")

    assert (result["ok"], result["meta"]["command_exit_code"]) == (True, 0)
    assert (tried.exists(), len(model.requests)) == (True, 1)


def test_a_follow_up_is_briefed_once_if_its_first_process_dies_early(
    world, in_process_server, model, monkeypatch
):
    monkeypatch.setattr(context, "RETRY_SECONDS", (0.1,))
    write(world.repo, {"shot.png": png(1)})
    once = world.top / "once"
    outage = echo(type="turn.failed", error={"message": "unexpected status 503"})
    server = in_process_server(codex_bin=world.fake_codex(f"rm {once} && {outage} && exit 1"))
    first = server.call("codex_delegate", task="First.")["meta"]["job_id"]
    brief = prompts(model.requests[-1])[-1][:60]
    once.touch()

    more = {"follow_up": first, "images": "shot.png", "verify": "false", "max_repairs": 1}
    job_id = server.call("codex_delegate_async", task="Second.", **more)["job_id"]

    assert result_of(server, job_id)["verification"]["repairs"] == 1
    *_, second, repair = prompts(model.requests[-1])
    assert ("Second." in second, brief in second, brief in repair) == (True, True, False)
    assert (once.exists(), sent(model, 1)) == (False, 1)
