"""What AWS offers, and the creates that it refuses."""

from awslab.strict.offers import capacity, joining, local_zones, metadata, settings, versions
from awslab.strict.world import Handler, Layer

LAYERS: list[Layer] = [
    versions.layer,
    settings.layer,
    capacity.layer,
    metadata.layer,
    joining.layer,
    local_zones.layer,
]
RULES: dict[str, Handler] = capacity.RULES | metadata.RULES | versions.RULES
