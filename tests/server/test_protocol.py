import json

import jsonschema
import pytest

from cic import __version__
from cic.codex.scripted_model import ScriptedModel
from cic.server.stdio import MAX_REQUEST_BYTES
from tests.support.driver import LEGACY, MODERN, Driver
from tests.support.world import CIC, World

INVALID_PARAMS = -32602
RO, OW, ID = "readOnlyHint", "openWorldHint", "idempotentHint"
HINTS = {
    "codex_consult": {RO, OW},
    "codex_consult_async": {RO, OW},
    "codex_review_changes": {RO, OW},
    "codex_review_changes_async": {RO, OW},
    "codex_delegate": {OW},
    "codex_delegate_async": {OW},
    "codex_dry_run": {RO},
    "codex_delegate_dry_run": {RO},
    "codex_status": {RO},
    "codex_capabilities": {RO},
    "codex_models": {RO},
    "codex_job_status": {RO},
    "codex_job_result": {RO},
    "codex_job_consume_result": set(),
    "codex_job_cancel": {ID},
    "codex_job_log": {RO},
    "codex_job_steer": {OW},
    "codex_job_list": {RO},
}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """One for the module, like its servers: nothing here changes either."""
    with ScriptedModel() as model:
        made = World(tmp_path_factory.mktemp("protocol"), model)
        yield made
        made.close()


@pytest.fixture(scope="module", params=[LEGACY, MODERN])
def era(request):
    return request.param


@pytest.fixture(scope="module")
def server(world, era):
    driver = world.serve(client={"era": era}, log_level="debug")
    yield driver
    assert driver.junk == [], "only protocol may reach stdout"


def assert_fell_back_to_cwd(listed, world):
    workspace = listed["workspace"]
    assert (workspace["cwd"], workspace["workspace_source"]) == (str(world.repo), "cwd")
    assert "workspace_root" in workspace["workspace_warning"]


def test_the_greeting_names_the_server(server, era):
    greeting = server.greeting
    if era == LEGACY:
        assert greeting["protocolVersion"] == LEGACY
        info = greeting["serverInfo"]
    else:
        assert MODERN in greeting["supportedVersions"]
        info = greeting["_meta"]["io.modelcontextprotocol/serverInfo"]

    assert info == {"name": "codex-in-claude", "version": __version__}
    assert "prompts" not in greeting["capabilities"]
    assert "codex_consult" in greeting["instructions"]


def test_the_tools_and_their_hints(server):
    hints = {tool["name"]: tool["annotations"] for tool in server.tools}

    assert {name: set(filter(given.get, given)) for name, given in hints.items()} == HINTS
    # Left out, destructiveHint and openWorldHint would default to true.
    assert all(OW in one and (one[RO] or "destructiveHint" in one) for one in hints.values())


def test_schemas_are_closed_and_shared_with_the_async_form(server):
    schemas = {tool["name"]: tool["inputSchema"] for tool in server.tools}

    for name, schema in schemas.items():
        jsonschema.Draft202012Validator.check_schema(schema)
        assert schema["additionalProperties"] is False
        assert schema == schemas[name.removesuffix("_async")]


def test_the_text_block_holds_the_whole_envelope(server):
    success = server.request("tools/call", {"name": "codex_capabilities"})["result"]
    failure = server.call_raw("codex_consult", {"question": " "})["result"]

    assert (success["isError"], failure["isError"]) == (False, True)
    for result in (success, failure):
        [block] = result["content"]
        assert json.loads(block["text"]) == result["structuredContent"]
    assert failure["structuredContent"]["error"]["retry_after_ms"] is None


def test_the_first_root_is_the_default_and_any_root_may_be_named(server, world, era, monkeypatch):
    first, second, link = (world.top / era / name for name in ("a b #1 100%25 é", "real", "link"))
    first.mkdir(parents=True)
    (second / "sub").mkdir(parents=True)
    link.symlink_to(second)
    monkeypatch.setattr(server, "roots", [first, link])

    default = server.call("codex_job_list")["workspace"]
    named = server.call("codex_job_list", workspace_root=str(second / "sub"))["workspace"]
    outside = server.call("codex_job_list", workspace_root=str(world.repo))["error"]

    assert (default["cwd"], default["workspace_source"]) == (str(first), "roots")
    assert (named["cwd"], named["workspace_source"]) == (str(second / "sub"), "param")
    assert outside["code"] == "workspace_outside_roots"
    assert outside["candidate_roots"] == [str(first), str(second)]


@pytest.mark.parametrize("names", [[], ["nul\0"]])
def test_without_a_usable_root_the_servers_folder_is_used(server, world, monkeypatch, names):
    monkeypatch.setattr(server, "roots", [world.top / name for name in names])

    assert_fell_back_to_cwd(server.call("codex_job_list"), world)


def test_a_client_without_roots_is_not_asked_for_them(world, era):
    # This driver cannot answer a request for roots.
    server = world.serve(client={"era": era, "roots": None})

    assert_fell_back_to_cwd(server.call("codex_job_list"), world)
    assert server.call("codex_job_list", workspace_root=str(world.home))["ok"]


def test_a_client_that_gives_no_answer_about_roots_is_still_served(server, world, era):
    if era == MODERN:
        reply = server.call_raw("codex_job_list", {}, inputResponses={})
        assert_fell_back_to_cwd(reply["result"]["structuredContent"], world)
        return

    class Failing(Driver):
        def send(self, message):
            if "result" not in message:
                super().send(message)
            elif answer:
                super().send({"id": message["id"], **answer})

    answer = None
    with Failing([CIC, "serve"], cwd=world.repo, env=world.env, roots=[world.home]) as client:
        for answer in ({"error": {"code": -32603, "message": "no"}}, {"result": {"roots": 1}}, {}):  # noqa: B007
            assert_fell_back_to_cwd(client.call("codex_job_list"), world)


def read(server, uri):
    [content] = server.request("resources/read", {"uri": uri})["result"]["contents"]
    return content["mimeType"], json.loads(content["text"])


def test_the_resources(server):
    listed = server.request("resources/list", {})["result"]["resources"]

    assert {resource["uri"]: resource["mimeType"] for resource in listed} == {
        "codex://models": "application/json",
        "codex://error-envelope": "application/schema+json",
    }
    assert read(server, "codex://models") == ("application/json", server.call("codex_models"))
    assert server.request("resources/templates/list", {})["result"]["resourceTemplates"] == []


def test_errors_fit_the_published_schema(server, world):
    validator = jsonschema.Draft202012Validator(read(server, "codex://error-envelope")[1])
    errors = {
        "invalid_arguments": server.call("codex_consult", question="?", isolation="x", more=1),
        "input_too_large": server.call("codex_consult", question="x" * 3_000_000),
        "invalid_base": server.call("codex_dry_run", base="nowhere"),
        "job_not_found": server.call("codex_job_result", job_id="0" * 32),
        "workspace_outside_roots": server.call("codex_job_list", workspace_root=str(world.home)),
    }

    for code, envelope in errors.items():
        assert envelope["error"]["code"] == code
        validator.validate(envelope)
    assert not validator.is_valid(server.call("codex_capabilities"))


@pytest.mark.parametrize(
    ("method", "params", "offered"),
    [
        ("tools/call", {"name": "mistyped"}, "codex_consult"),
        ("tools/call", {"name": "codex_apply", "arguments": {"job_id": "a"}}, "codex_consult"),
        ("resources/read", {"uri": "codex://mistyped"}, "codex://models"),
    ],
)
def test_an_unknown_name_is_answered_with_the_known_ones(server, method, params, offered):
    error = server.request(method, params)["error"]

    assert error["code"] == INVALID_PARAMS
    assert offered in error["message"]
    assert "mistyped" not in str(error)


def test_malformed_and_huge_requests_leave_the_server_running(server):
    huge = b'{"id": "inner", "text": "%s", "id": "inner"}' % (b"x" * (MAX_REQUEST_BYTES + 5000))
    for line in (
        *(b"", b"{", b"[]", b"null", b"\xff\xfe\x00", b"[" * 100_000),
        b'{"jsonrpc": "2.0", "id": "a", "method": 7}',
        b'{"jsonrpc": "2.0", "id": "b", "result": {}}',
        b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}',
        b'{"jsonrpc": "2.0", "id": null, "method": "notifications/initialized"}',
        b'{"jsonrpc": "2.0", "id": "c", "method": "tools/call", "params": {"name": "\\ud800"}}',
        b'{"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": []}}',
        b'{"jsonrpc": "2.0", "id": "d", "method": "ping", "params": %s}' % huge,
        b'{"method":"ping","params":%s,"jsonrpc":"2.0","id":-1}' % huge,
    ):
        server.send_bytes(line + b"\n")

    assert server.request("nothing/known", {})["error"]["code"] == -32601
    for params in ({}, {"name": 1}, {"name": "codex_status", "arguments": "mistyped"}):
        error = server.request("tools/call", params)["error"]
        assert (error["code"], "mistyped" in str(error)) == (INVALID_PARAMS, False)
    assert server.call("codex_job_list")["ok"]
    refused = {reply.get("id") for reply in server.notifications if "error" in reply}
    assert {"a", "c", "d", -1} <= refused
    codes = [reply["error"]["code"] for reply in server.notifications if "error" in reply]
    assert (codes.count(-32700), codes.count(-32600)) == (4, 6)


def test_progress_goes_only_to_a_call_that_asks_for_it(server):
    def progress():
        sent = server.notifications
        return [n["params"] for n in sent if n.get("method") == "notifications/progress"]

    assert server.call("codex_consult", question="Hello?")["ok"]
    assert progress() == []

    server.call_raw("codex_consult", {"question": "Hello?"}, _meta={"progressToken": 0})
    steps = progress()
    assert {step["progressToken"] for step in steps} == {0}
    assert [step["progress"] for step in steps] == list(range(1, len(steps) + 1))
    assert all(step["message"] for step in steps)
