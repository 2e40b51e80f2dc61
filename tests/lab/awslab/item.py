"""An entry of an inventory."""

from dataclasses import dataclass, field

from awslab.call import Json


@dataclass(frozen=True, order=True)
class Item:
    """An object, or a link whose id is "one end/other end". Tags take no part in comparisons."""

    kind: str
    id: str
    tags: dict[str, str] = field(default_factory=dict, compare=False)

    def __repr__(self) -> str:
        return f"{self.kind}:{self.id}"


def tags_in(listed: list[Json] | None, key: str = "Key", value: str = "Value") -> dict[str, str]:
    return {tag[key]: tag.get(value, "") for tag in listed or []}
