"""Many claimers race for few members, while claimers and fillers are killed."""

import contextlib
import os
import random
import threading
import time

import pytest

from harness import wait_until
from local.documents import remains
from pools.site import NAME


@contextlib.contextmanager
def counting(root):
    """Yields a list of how many members the provider's folder has had at one moment."""
    counts, done = [], threading.Event()

    def watch():
        while not done.wait(0.005):
            counts.append(len({name[:12] for name in os.listdir(root)}))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield counts
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("way", ["folder", "bucket"])
def test_no_member_is_handed_out_twice_max_holds_and_nothing_is_left(site, bivy, request):
    claimers, most = (
        (30, 4) if site.way == "bucket" and not request.config.getoption("--full") else (200, 20)
    )
    dice = random.Random(request.config.getoption("--seed"))
    site.create(size=most, max=most)
    log = bivy.folder / "served"
    # A member is kept for a moment, so that the others have to queue.
    words = "run", "--pool", NAME, "--", "sh", "-c", f'echo "$BIVY_NAMESPACE" >> {log}; sleep 0.2'

    with counting(bivy.root) as counts:
        racers = [bivy.spawn(*words) for _ in range(claimers)]
        killed = set()
        while (alive := [each for each in racers if each.poll() is None]) and len(
            killed
        ) < claimers / 4:
            filler = bivy.spawn("resume")
            time.sleep(dice.uniform(0, 0.2))
            # Those that have said something are filling, or have a member.
            busy = [each for each in alive if "namespace" in each.log or "creating" in each.log]
            victim = dice.choice(busy if busy and dice.random() < 0.7 else alive)
            for each in filler, victim:
                each.kill()
            killed.add(victim)
        for each in set(racers) - killed:
            each.finish(timeout=900)
        bivy.run("destroy", "--pool", NAME)
        wait_until(lambda: not bivy.guardian_pids())
        site.keep_until(lambda: not remains(bivy))

    served = log.read_text().split()
    assert len(set(served)) == len(served) >= claimers - len(killed)
    assert max(counts) == most
