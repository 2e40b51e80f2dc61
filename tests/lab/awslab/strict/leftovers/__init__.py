"""What clusters and tests leave behind, and what it holds."""

from awslab.strict.world import Handler, Layer

LAYERS: list[Layer] = []
RULES: dict[str, Handler] = {}
