"""The rules between resources, as docs/protocol.md has them, played against all three agents."""

import contextlib
import time

import pytest

from agents.driver import SETTLE, CreateFailedError, RefusedError, resource
from harness import wait_until

HOUR = 3600
FINALIZER = "example.com/logs"
HOLDS = pytest.mark.parametrize(
    "hold", [{"protected": True}, {"destructionPolicy": "never"}], ids=["protected", "never"]
)


@pytest.fixture(
    params=[
        "cli",
        "cli_on_bucket",
        pytest.param("cli_on_server", marks=pytest.mark.uses_bivyd),
        pytest.param("bivyd", marks=pytest.mark.uses_bivyd),
        "controller",
    ]
)
def agent(request):
    return request.getfixturevalue(request.param)


@contextlib.contextmanager
def refused(agent, naming):
    """The request must be refused for a reason that matches `naming`, and touch nothing."""
    before = agent.world.marks(), agent.world.names()
    with pytest.raises(RefusedError, match=naming):
        yield
    assert (agent.world.marks(), agent.world.names()) == before


def failing(name, **spec):
    """Its directory is made, and then its process fails."""
    process = {"name": "doomed", "command": ["false"], "readyText": "never printed"}
    return resource(name, config={"processes": [process]}, **spec)


def fail_to_create(agent, *documents):
    with pytest.raises(CreateFailedError):
        agent.create(*documents)


def create_pair(agent, base=(), top=()):
    """`top` depends on `base`."""
    agent.create(resource("base", **dict(base)), resource("top", dependsOn=["base"], **dict(top)))
    assert agent.world.names() == {"base", "top"}


def wait_for_finalizer(agent, name):
    """Until the agent says that the destroy of `name` waits for it."""
    wait_until(lambda: any(FINALIZER in each for each in agent.events(name)), interval=0.1)


# Admission


def test_a_missing_dependency_is_refused(agent):
    with refused(agent, "absent"):
        agent.create(resource("top", dependsOn=["absent"]))


def test_a_failed_dependency_is_refused(agent):
    fail_to_create(agent, failing("base", onFailure="keep"))
    with refused(agent, "base"):
        agent.create(resource("top", dependsOn=["base"]))


def test_a_dependency_that_is_being_destroyed_is_refused(agent):
    agent.create(resource("base"))
    agent.add_finalizer("base", FINALIZER)
    agent.request_destroy("base")
    wait_for_finalizer(agent, "base")
    with refused(agent, "base"):
        agent.create(resource("top", dependsOn=["base"]))
    agent.remove_finalizer("base", FINALIZER)
    agent.wait_gone("base")


def test_a_cycle_is_refused(agent):
    with refused(agent, "cycle"):
        agent.create(resource("hen", dependsOn=["egg"]), resource("egg", dependsOn=["hen"]))


@pytest.mark.parametrize("declared_by", ["first", "second"])
def test_a_conflict_is_refused_until_the_other_has_gone(agent, declared_by):
    first, second = (
        resource(name, conflictsWith=[other] if name == declared_by else [])
        for name, other in [("first", "second"), ("second", "first")]
    )
    agent.create(first)
    with refused(agent, "first"):
        agent.create(second)
    agent.destroy("first")
    agent.create(second)
    assert agent.world.names() == {"second"}


@HOLDS
def test_a_new_hold_needs_a_held_dependency(agent, hold):
    top = resource("top", dependsOn=["base"], **hold)
    agent.create(resource("base"))
    with refused(agent, "base"):
        agent.create(top)
    agent.protect("base")
    agent.create(top)
    assert agent.world.held() == {"base", "top"}


# Holds


def test_protection_refuses_a_destroy_until_it_ends(agent):
    agent.create(resource("one"))
    agent.protect("one")
    assert agent.world.held() == {"one"}
    with refused(agent, "protected"):
        agent.destroy("one")
    agent.unprotect("one")
    assert agent.world.held() == set()
    agent.destroy("one")
    assert agent.world.names() == set()


def test_protect_and_release_need_a_held_dependency(agent):
    create_pair(agent)
    with refused(agent, "base"):
        agent.protect("top")
    with refused(agent, "base"):
        agent.release("top")


@HOLDS
def test_unprotect_is_refused_under_a_held_dependent(agent, hold):
    create_pair(agent, base={"protected": True}, top=hold)
    with refused(agent, "top"):
        agent.unprotect("base")


def test_holds_end_from_the_dependent_down(agent):
    create_pair(agent, base={"protected": True}, top={"protected": True})
    agent.unprotect("top")
    assert agent.world.held() == {"base"}
    agent.unprotect("base")
    assert (agent.world.names(), agent.world.held()) == ({"base", "top"}, set())


def test_a_release_leaves_it_held_and_frees_its_name_for_conflicts(agent):
    agent.create(resource("one"))
    agent.release("one")
    assert agent.world.held() == {"one"}
    agent.create(resource("rival", conflictsWith=["one"]))
    assert agent.world.names() == {"one", "rival"}


def test_a_destroy_releases_what_has_the_policy_never(agent):
    agent.create(resource("one", destructionPolicy="never"))
    agent.destroy("one")
    assert agent.world.held() == {"one"}
    assert agent.world.expiry("one") is None


def test_the_policy_never_does_not_keep_what_never_became_ready(agent):
    fail_to_create(agent, failing("one", destructionPolicy="never", onFailure="keep"))
    assert agent.world.names() == {"one"}
    agent.destroy("one")
    assert agent.world.names() == set()


# Deletion


def test_a_live_dependent_refuses_a_destroy(agent):
    create_pair(agent)
    with refused(agent, "top"):
        agent.destroy("base")
    agent.destroy("top")
    agent.destroy("base")
    assert agent.world.names() == set()


def test_a_dependent_goes_alone(agent):
    create_pair(agent)
    agent.destroy("top")
    assert agent.world.names() == {"base"}


def test_dependents_go_first(agent, tmp_path):
    chain = {"base": [], "middle": ["base"], "top": ["middle"]}
    hooks = {name: agent.world.recording_hook(tmp_path / name) for name in chain}
    agent.create(*(resource(name, dependsOn=chain[name], hooks=hooks[name]) for name in chain))
    agent.destroy("base", "middle", "top")
    assert agent.world.names() == set()
    assert agent.world.recorded(tmp_path / "top") == {"base", "middle", "top"}
    assert agent.world.recorded(tmp_path / "middle") == {"base", "middle"}
    assert agent.world.recorded(tmp_path / "base") == {"base"}


def test_a_finalizer_holds_up_its_resource_and_what_that_depends_on(agent):
    create_pair(agent)
    agent.add_finalizer("top", FINALIZER)
    agent.request_destroy("base", "top")
    wait_for_finalizer(agent, "top")
    assert agent.world.names() == {"base", "top"}
    agent.remove_finalizer("top", FINALIZER)
    agent.wait_gone("base")
    assert agent.world.names() == set()


# Hooks


def test_a_resource_is_ready_only_once_its_post_create_hooks_have_succeeded(agent, tmp_path):
    def hooks(*command):
        return {"postCreate": [{"name": "set-up", "command": list(map(str, command))}]}

    seed = 'sleep 0.3; echo seeded >"$0/data"; test "$0" = "$BIVY_BASE_DIRECTORY"'
    agent.create(
        resource("base", hooks=hooks("sh", "-c", seed, "${base.directory}")),
        resource("top", hooks=hooks("cp", "${base.directory}/data", tmp_path / "seen")),
    )
    assert (tmp_path / "seen").read_text() == "seeded\n"
    fail_to_create(agent, resource("broken", hooks=hooks("false")))
    assert agent.world.names() == {"base", "top"}
    assert any("hook set-up failed: exit status 1" in each for each in agent.events("broken"))


# Rollback


def test_a_failure_rolls_back_its_resource_and_starts_no_dependent(agent):
    fail_to_create(agent, failing("base"), resource("top", dependsOn=["base"]))
    assert agent.world.names() == set()


def test_a_failure_rolls_back_its_batch(agent):
    fail_to_create(agent, resource("base"), failing("top", dependsOn=["base"]))
    assert agent.world.names() == (set() if agent.has_batches else {"base"})


def test_a_kept_failure_rolls_back_nothing(agent):
    fail_to_create(agent, resource("base"), failing("top", dependsOn=["base"], onFailure="keep"))
    assert agent.world.names() == {"base", "top"}


def test_a_rollback_spares_what_was_ready_before(agent):
    agent.create(resource("base"))
    fail_to_create(agent, failing("top", dependsOn=["base"]))
    assert agent.world.names() == {"base"}


def test_a_rollback_spares_what_is_kept_or_protected_and_what_that_depends_on(agent):
    fail_to_create(
        agent,
        resource("base"),
        resource("kept", dependsOn=["base"], onFailure="keep"),
        resource("guarded", protected=True),
        failing("top", dependsOn=["kept", "guarded"]),
    )
    assert agent.world.names() == {"base", "kept", "guarded"}


def test_a_rollback_spares_a_failed_resource_that_is_protected(agent):
    fail_to_create(agent, failing("one", protected=True))
    assert agent.world.held() == {"one"}


def test_a_rollback_takes_a_failed_resource_with_the_policy_never(agent):
    fail_to_create(agent, failing("one", destructionPolicy="never"))
    assert agent.world.names() == set()


# Expiry


def test_a_new_resource_expires_after_a_day(agent):
    start = time.time()
    agent.create(resource("one"))
    assert start - 1 <= agent.world.expiry("one") - 24 * HOUR <= time.time() + 1


def test_a_dependents_expiry_is_cut_and_follows_up_to_its_own(agent):
    create_pair(agent, base={"ttl": "1h"}, top={"ttl": "3h"})
    expiry = agent.world.expiry
    first = expiry("base")
    assert expiry("top") == first
    agent.extend("base", 2 * HOUR)
    wait_until(lambda: first < expiry("top") == expiry("base"))
    agent.extend("base", 9 * HOUR)
    wait_until(lambda: expiry("top") >= first + 2 * HOUR)
    assert expiry("top") <= time.time() + 3 * HOUR + 1


def test_an_expiry_takes_dependents_first_and_leaves_dependencies(agent, tmp_path):
    agent.create(
        resource("base"),
        resource("middle", dependsOn=["base"], hooks=agent.world.recording_hook(tmp_path / "seen")),
        resource("top", dependsOn=["middle"], ttl="never"),
    )
    agent.expire_soon("middle")
    agent.wait_gone("middle")
    assert agent.world.names() == {"base"}
    assert agent.world.recorded(tmp_path / "seen") == {"base", "middle"}


def test_a_hold_outlasts_the_expiry_which_takes_effect_when_the_hold_ends(agent):
    agent.create(resource("held", ttl="1s", protected=True), resource("later"))
    agent.expire_soon("later")
    agent.wait_gone("later")
    assert agent.world.names() == {"held"}
    agent.unprotect("held")
    agent.wait_gone("held")


def test_finalizers_get_five_settle_windows_after_the_expiry(agent):
    agent.create(resource("one"))
    agent.add_finalizer("one", FINALIZER)
    earliest = time.time() + 1 + 5 * SETTLE
    agent.expire_soon("one")
    agent.wait_gone("one")
    assert any(FINALIZER in each for each in agent.events("one"))
    assert time.time() >= earliest


# Amendments


def test_extend_moves_the_expiry_either_way_or_ends_it(agent):
    agent.create(resource("one", ttl="2h"))
    for seconds in 5 * HOUR, HOUR:
        start = time.time()
        agent.extend("one", seconds)
        assert start - 1 <= agent.world.expiry("one") - seconds <= time.time() + 2
    agent.extend("one", None)
    assert agent.world.expiry("one") is None


def test_extend_takes_a_dependent_no_further_than_its_dependency(agent):
    create_pair(agent, base={"ttl": "2h"}, top={"ttl": "1h"})
    limit = agent.world.expiry("base")
    agent.extend("top", 5 * HOUR)
    assert agent.world.expiry("top") == agent.world.expiry("base") == limit


def test_a_ttl_edited_into_the_past_is_refused(agent):
    agent.create(resource("one", ttl="1h"))
    time.sleep(2)  # A ttl of one second, rounded up, has then run out.
    with refused(agent, "ttl"):
        agent.backdate_ttl("one")
    agent.catch_up()
    assert (agent.world.names(), agent.phase("one")) == ({"one"}, "Ready")


def test_a_changed_provider_is_refused(agent):
    agent.create(resource("one"))
    with refused(agent, "provider|exists"):
        agent.edit(resource("one", provider="slow"))
    agent.destroy("one")
    assert agent.world.names() == set()


# The end of a test


@pytest.mark.parametrize(("passes", "left"), [(True, set()), (False, {"on-success"})])
def test_the_end_of_a_test_follows_each_policy(agent, passes, left):
    agent.run_test(
        resource("on-completion", destructionPolicy="onTestCompletion"),
        resource("on-success", destructionPolicy="onTestSuccess"),
        resource("never", destructionPolicy="never"),
        passes=passes,
    )
    assert agent.world.names() == {"never", *left}
    assert agent.world.held() == {"never"}


@pytest.mark.parametrize(("passes", "left"), [(True, set()), (False, {"base", "top"})])
def test_what_a_failed_test_keeps_keeps_its_dependencies(agent, passes, left):
    agent.run_test(
        resource("base", destructionPolicy="onTestCompletion"),
        resource("top", destructionPolicy="onTestSuccess", dependsOn=["base"]),
        passes=passes,
    )
    assert agent.world.names() == left


def test_the_end_of_a_test_spares_what_is_protected(agent):
    agent.run_test(
        resource("guarded", destructionPolicy="onTestCompletion", protected=True),
        resource("plain", destructionPolicy="onTestCompletion"),
        passes=True,
    )
    assert agent.world.names() == {"guarded"}
