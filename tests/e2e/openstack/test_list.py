from openstack.scene import BARE, NAME


def test_a_list_needs_no_store_and_its_uid_destroys(scene):
    job = "https://gitlab.example/app/-/jobs/9"
    scene.create(scene.manifest(**BARE), env={"BIVY_OWNER": "nightly", "CI_JOB_URL": job})
    uid = scene.uid()
    scene.run("extend", NAME, "--ttl", "2h")
    scene.lose_state()
    (listed,) = scene.bivy.json("list", "--all-regions")
    assert (listed["uid"], listed["owner"], listed["job"]) == (uid, "nightly", job)
    assert listed["region"]
    assert listed["costPerHour"] is None
    scene.run("destroy", "--uid", uid[:8])
    scene.assert_empty()
