"""usage: python3 -m openstacklab install | up FOLDER | down FOLDER"""

import json
import signal
import sys
from pathlib import Path

from openstacklab.api import HOST
from openstacklab.install import install
from openstacklab.lab import Lab, cloud_entry
from openstacklab.processes import PREFIX, LabError


def up(lab: Lab) -> None:
    """Prints the shell lines that select the cloud `lab`, and put `openstack` on the PATH."""
    lab.start()
    with lab.processes.stopped_on_failure():
        url = f"http://{HOST}:{lab.ports['keystone']}/v3"
        users = lab.add_project("lab"), lab.login("admin")
        clouds = lab.folder / "etc/clouds.yaml"
        clouds.write_text(json.dumps({"clouds": {u.name: cloud_entry(u, url) for u in users}}))
    print(f'export OS_CLIENT_CONFIG_FILE={clouds} OS_CLOUD=lab PATH={PREFIX}/bin:"$PATH"')


def main() -> None:
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit("interrupted"))
    try:
        match sys.argv[1:]:
            case ["install"]:
                install()
            case ["up", folder]:
                up(Lab(Path(folder)))
            case ["down", folder]:
                Lab(Path(folder)).processes.stop_all()
            case _:
                sys.exit(__doc__)
    except LabError as error:
        sys.exit(f"error: {error}")


main()
