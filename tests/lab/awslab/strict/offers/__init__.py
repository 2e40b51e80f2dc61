"""What AWS offers, and the creates that it refuses."""

from awslab.strict.world import Handler, Layer

LAYERS: list[Layer] = []
RULES: dict[str, Handler] = {}
