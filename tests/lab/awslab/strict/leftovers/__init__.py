"""What clusters and tests leave behind, and what it holds."""

from awslab.strict.leftovers import capabilities, file_systems, listings, protection, vpcs
from awslab.strict.world import Handler, Layer

LAYERS: list[Layer] = [capabilities.layer, listings.layer, protection.layer, vpcs.layer]
RULES: dict[str, Handler] = {
    **capabilities.RULES,
    **file_systems.RULES,
    **protection.RULES,
    **vpcs.RULES,
}
