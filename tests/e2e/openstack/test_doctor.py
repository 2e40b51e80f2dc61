"""`bivy doctor` on OpenStack."""

import json


def test_a_sound_project_has_no_problem_and_is_not_changed(scene, proxy):
    checks = json.loads(scene.run("doctor", "-f", scene.manifest(), "-o", "json").stdout)
    passed = {check["check"].partition(":")[0] for check in checks if check["severity"] == "ok"}
    assert passed >= {"credentials", "clock", "listing", "quota"}
    assert proxy.find("(POST|PUT|DELETE) (?!.*/auth/tokens)") == []
