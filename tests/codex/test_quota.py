import pytest

from cic.codex.quota import STALE_SECONDS, Quota

NOW = 2_000_000_000


def window(used, minutes, resets_in=600):
    resets_at = None if resets_in is None else NOW + resets_in
    return {"used_percent": used, "window_minutes": minutes, "resets_at": resets_at}


def limits(short, weekly, resets_in=600, **more):
    return {"primary": window(short, 300, resets_in), "secondary": window(weekly, 10_080), **more}


@pytest.mark.parametrize(
    ("reading", "status", "limiting"),
    [
        (limits(10, 75), "available", None),
        (limits(76, 10), "limited", "primary"),
        (limits(80, 90), "limited", "secondary"),
        (limits(100, 90), "exhausted", "primary"),
        (limits(10, 130), "exhausted", "secondary"),
        (limits(100, 10, resets_in=0), "unknown", None),
        (limits(100, 90, resets_in=-5), "limited", "secondary"),
        (limits(10, 10, resets_in=None), "unknown", None),
        (limits(None, 10), "unknown", None),
        (limits(10, 10, rate_limit_reached_type="secondary"), "exhausted", "secondary"),
        (limits(10, 99, resets_in=-5, rate_limit_reached_type="primary"), "unknown", None),
        (limits(10, 10, spend_control_reached=True), "exhausted", None),
        (limits(10, 10, spend_control_reached=None), "available", None),
        ({"rate_limit_reached_type": "workspace_owner_credits_depleted"}, "exhausted", None),
        ({"primary": window(10, 10_080), "secondary": None}, "available", None),
        ({"primary": window(90, 10_080)}, "limited", "secondary"),
        ({"secondary": window(90, 300)}, "limited", "primary"),
        ({"secondary": window(90, None)}, "limited", "secondary"),
        ({"primary": window(90, 10_080), "secondary": window(1, 300)}, "limited", "secondary"),
    ],
)
def test_the_status_table(reading, status, limiting):
    report = Quota.parse(reading, NOW).report(NOW)

    assert (report.status, report.limiting_window) == (status, limiting)


def test_a_reading_ages():
    quota = Quota.parse(limits(10, 20, resets_in=60), NOW)

    later = quota.report(NOW + 100)

    assert (quota.is_fresh(NOW + 59), quota.is_fresh(NOW + 60)) == (True, False)
    assert (later.primary.reset_passed, later.primary.used_percent) == (True, None)
    assert (later.secondary.seconds_until_reset, later.secondary.remaining_percent) == (500, 80)
    assert (later.age_seconds, later.is_stale) == (100, False)
    assert quota.report(NOW + STALE_SECONDS + 1).is_stale


@pytest.mark.parametrize("junk", [None, [], "x", {}, {"primary": 3}, {"primary": window("x", 5)}])
def test_junk_is_no_reading(junk):
    assert Quota.parse(junk, NOW) is None
