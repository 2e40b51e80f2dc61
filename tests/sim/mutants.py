"""Breaks the core one rule at a time, in a copy, and has the simulator catch each."""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[2]


class Mutant(NamedTuple):
    name: str
    file: str
    old: str
    new: str
    suite: str = "Storm"


MUTANTS = [
    Mutant(
        "marker after the first call",
        "engine/reconciler.cpp",
        "if (!services_.store.saveProgress(lease, status, context.journal)) {",
        "auto late = status;"
        "if (status.phase == Phase::Creating && std::ranges::all_of(context.journal.parts(),"
        "  [](auto& entry) { return entry.second.id.empty(); })) late.startedAt.reset();"
        "if (!services_.store.saveProgress(lease, late, context.journal)) {",
    ),
    Mutant(
        "no epoch check",
        "store/sqlite_store.cpp",
        "fenced = epochOf(lease.uid) != lease.epoch;",
        "",
    ),
    Mutant(
        "a lost race keeps its turn",
        "engine/engine.cpp",
        "for (auto* reconciler : due) reconciler->restart();",
        "",
    ),
    Mutant("no send-by", "engine/dispatcher.cpp", "committed + kSendWindow", "committed + 24h"),
    Mutant(
        "no final discover",
        "lifecycle/teardown.cpp",
        "emptyListing_ && emptyListing_->replies == replies_ && emptyListing_->instant >= end",
        "unlisted_.empty() && context_.agenda.now.boot >= end",
    ),
    Mutant(
        "no scope check",
        "lifecycle/scope_check.cpp",
        "recorded.identity == reached.identity",
        "true",
    ),
    Mutant(
        "a failed listing is empty",
        "lifecycle/teardown.cpp",
        "unlisted_ = std::move(listing.unlisted);",
        "",
    ),
    Mutant("no grace after expiry", "lifecycle/garbage.cpp", "+ kGraceInSettles *", "+ 0 *"),
    Mutant(
        "rule 1: a dead sender has no window",
        "lifecycle/doubt.cpp",
        "openWindow(*calls, lastSend);",
        "{}",
    ),
    Mutant(
        "rule 7: an update ignores earlier ones",
        "lifecycle/build.cpp",
        "began < provenFrom",
        "false",
        "Trial",
    ),
    Mutant("rule 1: fenced counts as dead", "lifecycle/doubt.cpp", "takeover.fenced ?", "false ?"),
    Mutant(
        "rule 1: windows outlive their boot",
        "engine/reconciler.cpp",
        "bootId.empty() || bootId != status.bootId",
        "false",
    ),
    Mutant(
        "rule 2: no answer counts as refused",
        "lifecycle/doubt.cpp",
        "error != nullptr && !error->refused",
        "false",
    ),
    Mutant(
        "rule 2: an answer ends the doubt",
        "lifecycle/build.cpp",
        "part.answeredAt = context_.agenda.now.boot;",
        "",
    ),
    Mutant(
        "rule 3: any listing shows absence",
        "lifecycle/teardown.cpp",
        "listed && began.instant >= doubtEnds(part, context_.settle)",
        "listed && (context_.journal.edit(key).creates = {}, true)",
    ),
    Mutant(
        "rule 3: no journal, no doubt",
        "engine/sweep.cpp",
        "since_ + context_.settle}",
        "since_}",
    ),
    Mutant(
        "rule 4: repeat without a token",
        "lifecycle/build.cpp",
        "kind.takesToken &&",
        "true &&",
    ),
    Mutant(
        "rule 5: a replacement keeps its token",
        "lifecycle/plan_diff.cpp",
        "record.uid, revision, index, attempt",
        "record.uid, planned.key, 0, 0",
    ),
    Mutant(
        "rule 5: replace a part in doubt",
        "lifecycle/creation.cpp",
        "going) context_.journal.edit(key).doomed = true;",
        "going) context_.journal.edit(key).doomed ="
        " context_.journal.at(key).state != PartState::Sent;",
    ),
    Mutant(
        "rule 6: repeat a delete by name",
        "lifecycle/teardown.cpp",
        "part.plan.userNamed && !part.removals.inFlight",
        "false",
    ),
    Mutant(
        "a finalizer outlasts the expiry",
        "lifecycle/destruction.cpp",
        " || finalizersOutOfTime(peers)",
        "",
        "Trial",
    ),
    Mutant(
        "finalizers get no time",
        "lifecycle/destruction.cpp",
        "kFinalizerGraceInSettles *",
        "0 *",
        "Trial",
    ),
    Mutant(
        "sweep goes by its own clock",
        "engine/sweep.cpp",
        ".began = context_.agenda.cloudNow(), .complete",
        ".began = context_.agenda.now.wall, .complete",
        "Trial",
    ),
    Mutant(
        "expiries are written by our clock",
        "lifecycle/lifecycle.cpp",
        "shift != 0s",
        "false",
        "Trial",
    ),
    Mutant(
        "resume goes by its own clock",
        "policy/decision.cpp",
        "{DeletionCause::Expiry, now, expiry}",
        "{DeletionCause::Expiry, now}",
        "Trial",
    ),
    Mutant(
        "a heartbeat goes by the stored offset",
        "engine/requests.cpp",
        "cloudNow(services, record), heartbeat",
        "record.status.cloudTime(services.runtime.now().wall), heartbeat",
        "Trial",
    ),
    Mutant(
        "a copy ignores a hold",
        "lifecycle/mark_check.cpp",
        "held |= seen->hold &&",
        "held |= false &&",
        "Trial",
    ),
    Mutant(
        "a copy ignores a later expiry",
        "lifecycle/mark_check.cpp",
        "addTerms(extended, *seen);",
        "{}",
        "Trial",
    ),
    Mutant(
        "unread marks confirm a deletion",
        "lifecycle/mark_check.cpp",
        "} else if (!unlisted_) {",
        "} else if (true) {",
        "Trial",
    ),
    Mutant(
        "a copy rewrites marks unread",
        "lifecycle/lifecycle.cpp",
        "!context_.copied",
        "true",
        "Trial",
    ),
    Mutant(
        "a copy cuts to an outdated limit",
        "lifecycle/lifecycle.cpp",
        "requests.outdatedLimits.push_back(limit.time);",
        "",
        "Trial",
    ),
    Mutant(
        "a copy takes a run for dead",
        "engine/apply_policy.cpp",
        "owner.lockId == store.lockId()",
        "true",
        "Trial",
    ),
    Mutant(
        "no heartbeat during hooks",
        "lifecycle/destruction.cpp",
        "if (!stopping_) keepHeartbeat(peers);",
        "",
        "Trial",
    ),
    Mutant(
        "a half-released dependent goes too",
        "engine/requests.cpp",
        "(released ? releasing : queue)",
        "queue",
        "Trial",
    ),
    Mutant(
        "a release ends the protection",
        "policy/deletion.cpp",
        "if (going ||",
        "if (record.leaving() ||",
        "Trial",
    ),
    Mutant(
        "a rollback takes what was ready",
        "policy/admission.cpp",
        " && !record.status.wasReady",
        "",
        "Trial",
    ),
    Mutant(
        "a rollback takes what is kept",
        "policy/admission.cpp",
        "!record.requests.keepOnFailure && ",
        "",
        "Trial",
    ),
    Mutant(
        "a rollback takes what is protected",
        "policy/decision.cpp",
        " && !checkDeletion(record_, dependents_)",
        "",
        "Trial",
    ),
    Mutant(
        "a rollback spares only for now",
        "policy/decision.cpp",
        "requests.rollsBack = false;",
        "if (!requests.desired.deletion) return std::nullopt;",
        "Trial",
    ),
    Mutant(
        "a group ends from the bottom",
        "policy/decision.cpp",
        "inGroup(dependent.requests) && ",
        "false && ",
        "Trial",
    ),
    Mutant(
        "a failed test keeps nothing",
        "policy/decision.cpp",
        "outcome != GroupOutcome::TestFailed",
        "true",
        "Trial",
    ),
    Mutant(
        "a run keeps only for now",
        "policy/decision.cpp",
        "    requests.run.clear();",
        "return std::nullopt;",
        "Trial",
    ),
    Mutant(
        "an expiry leaves the dependents",
        "policy/decision.cpp",
        "deletion->cause != DeletionCause::Expiry ||",
        "true ||",
        "Trial",
    ),
    Mutant(
        "a member is handed out again",
        "policy/claims.cpp",
        "member.state = MemberState::Claimed;",
        "",
        "PoolStorm",
    ),
    Mutant(
        "max leaves out members that leave",
        "policy/pool.cpp",
        "count = std::min(count, pool.spec.mostMembers() - census.all());",
        "count = std::min(count, pool.spec.mostMembers() - census.all() + census.leaving);",
        "PoolStorm",
    ),
    Mutant(
        "a deleted pool forgets its members",
        "policy/pool.cpp",
        "  pool.deleted = true;",
        "pool.deleted = true; pool.members.clear();",
        "PoolStorm",
    ),
    Mutant(
        "a dropped member is admitted late",
        "engine/pools.cpp",
        "if (isClosed(store_, member)) return Uids();",
        "",
        "PoolStorm",
    ),
    Mutant(
        "a claim gets the old template",
        "policy/pool.cpp",
        "member.state == Ready && isCurrent(pool, member) &&",
        "member.state == Ready &&",
        "PoolStorm",
    ),
    Mutant(
        "a claim gets a member past maxAge",
        "policy/pool.cpp",
        " && now < retiresAt(pool, member);",
        ";",
        "PoolStorm",
    ),
    Mutant(
        "a claim outlasts its marks",
        "policy/claims.cpp",
        "return earliest(record.status.expiry(), end) != end;",
        "return false;",
        "PoolStorm",
    ),
]


def command_for(build: Path, target: str) -> list[str]:
    """The compiler's part of ninja's last step."""
    line = subprocess.check_output(
        ["ninja", "-C", build, "-t", "commands", "-s", target], text=True
    )
    words = shlex.split(line.removeprefix(": && ").split(" && ")[0])
    return words[next(at for at, word in enumerate(words) if word.endswith("++")) :]


def build_mutant(mutant: Mutant, build: Path, folder: Path) -> Path:
    source = CHECKOUT / "core" / mutant.file
    text = source.read_text()
    if text.count(mutant.old) != 1:
        sys.exit(f"{source} no longer has exactly one `{mutant.old}`; update {__file__}")
    copy, unit, program = folder / "mutant.cpp", folder / "mutant.o", folder / "test_sim"
    copy.write_text(text.replace(mutant.old, mutant.new))

    compile_ = command_for(build, f"core/CMakeFiles/bivy_core.dir/{mutant.file}.o")
    flags = compile_[: compile_.index("-MD")]
    subprocess.run([*flags, "-w", "-c", copy, "-o", unit], cwd=build, check=True)
    # An object ahead of the library keeps the library's own version of it out.
    linker, *arguments = command_for(build, "tests/test_sim")
    arguments[arguments.index("-o") + 1] = str(program)
    subprocess.run([linker, unit, *arguments], cwd=build, check=True)
    return program


def caught(mutant: Mutant, build: Path, seeds: int) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        argv = [
            str(build_mutant(mutant, build, Path(folder))),
            f"--gtest_filter={mutant.suite}.BreaksNoPromise",
        ]
        env = {"BIVY_SIM_SEEDS": str(seeds)}
        output = subprocess.run(argv, env=env, capture_output=True, text=True).stdout
    verdict = re.search(r"^Seed \d+ breaks .*", output, re.M)
    print(f"{mutant.name:40}{verdict[0] if verdict else 'NOT CAUGHT'}", flush=True)
    return verdict is not None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=CHECKOUT / "build")
    parser.add_argument("--seeds", type=int, default=10_000, help="to try before giving up")
    parser.add_argument("words", nargs="?", default="", help="only mutants with this in their name")
    arguments = parser.parse_args()
    chosen = [mutant for mutant in MUTANTS if arguments.words in mutant.name]
    if not chosen:
        parser.error(f"no mutant has {arguments.words!r} in its name")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(
            pool.map(lambda each: caught(each, arguments.build, arguments.seeds), chosen)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
