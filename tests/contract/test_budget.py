import json
import random

import pytest

from cic.contract.budget import ERROR_LIMIT, SUMMARY_LIMIT, fit


def size(envelope):
    return len(json.dumps(envelope, ensure_ascii=False, separators=(",", ":")))


def result(**fields):
    meta = {"truncated": False, "truncation_hint": None}
    return {
        "ok": True,
        "summary": "s",
        "findings": [],
        "raw_response": {"text": "raw"},
        "meta": meta,
    } | fields


def finding(number, chars):
    return {"severity": "low", "title": f"t{number}", "evidence": "e" * chars, "excerpt": "code"}


def test_a_small_result_loses_only_its_full_detail():
    whole = result(findings=[finding(1, 10)])

    brief, _ = fit(whole, "summary", "See the file.")

    assert brief["raw_response"]["text"] is None
    assert brief["findings"] == [{"severity": "low", "title": "t1", "evidence": "e" * 10}]
    assert not brief["meta"]["truncated"]
    assert fit(whole, "full", "").envelope == result(findings=[finding(1, 10)])


def test_a_long_list_of_names_is_cut_before_the_answer_is():
    omitted = [{"path": f"file{n}", "reason": "over_budget"} for n in range(5000)]

    brief, was_cut = fit(
        result(summary="s" * 30_000, coverage={"omitted": omitted}), "summary", "See F."
    )

    assert brief["summary"] == "s" * 30_000
    assert brief["coverage"]["omitted_count"] == 5000
    assert brief["meta"]["truncation_hint"] == "Cut to fit. See F."
    assert was_cut


def test_a_cut_preview_ends_at_a_line_and_git_refuses_it(world):
    world.commit({"big.txt": "".join(f"line {n}\n" for n in range(20_000))})
    world.commit({"a.txt": "two\n", "big.txt": ""})
    diff = world.git("diff", "HEAD", "HEAD~1") + "\n"
    whole = result(diff=diff, patch={"diff_is_exact": True})

    brief, _ = fit(whole, "summary", "")

    assert SUMMARY_LIMIT - 2000 < size(brief) < SUMMARY_LIMIT
    assert brief["diff"].endswith("\n")
    assert (brief["patch"]["diff_is_exact"], whole["patch"]["diff_is_exact"]) == (False, True)
    assert world.run("git", "apply", stdin=brief["diff"].encode(), check=False).returncode
    assert not world.git("status", "--porcelain")


@pytest.mark.parametrize("seed", range(20))
def test_any_envelope_fits_and_says_when_it_was_cut(seed):
    rng = random.Random(seed)

    def some():
        return rng.choice([0, 3, 60, 1000])

    def text():
        return rng.choice(['"', "x", "é", "\n", "語"]) * rng.choice([1, 500, 200_000])

    is_ok = seed % 2 == 0
    whole = result(
        ok=is_ok,
        summary=text(),
        findings=[finding(n, rng.choice([10, 3000])) for n in range(some())],
        questions=[text()[:2000] for _ in range(some())],
        not_in_patch=[{"path": "p" * rng.choice([5, 4000]), "reason": "r"} for _ in range(some())],
        diff=text() + "\n" if is_ok else None,
        patch={"diff_is_exact": True, "apply_command": "git apply " + "p" * 400},
    )

    brief, _ = fit(whole, "summary", "rest")

    assert size(brief) < (SUMMARY_LIMIT if is_ok else ERROR_LIMIT)
    assert brief["patch"]["apply_command"] == whole["patch"]["apply_command"]
    assert brief["meta"]["truncated"] or brief["summary"] == whole["summary"]
    assert not whole["meta"]["truncated"]
