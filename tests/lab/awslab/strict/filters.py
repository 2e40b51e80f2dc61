"""EC2 filters that moto ignores, or would apply to fields that the strict layer replaces."""

from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase

from awslab.call import Json


def take(params: Json, fields: Mapping[str, str], tags: bool = False) -> Callable[[Json], bool]:
    """Removes the filters in `fields` (name to field) from `params`; returns a test for them."""
    member = "Filter" if "Filter" in params else "Filters"
    given = params.get(member, [])
    taken = [f for f in given if f["Name"] in fields or (tags and f["Name"].startswith("tag"))]
    if taken:
        params[member] = [f for f in given if f not in taken]

    def values(item: Json, name: str) -> list[str]:
        if name in fields:
            value = item.get(fields[name], "")
            return [str(value).lower() if isinstance(value, bool) else value]
        pairs = [(tag["Key"], tag.get("Value", "")) for tag in item.get("Tags", [])]
        if name == "tag-key":
            return [key for key, _ in pairs]
        return [value for key, value in pairs if name in ("tag-value", f"tag:{key}")]

    def passes(item: Json, name: str, patterns: list[str]) -> bool:
        return any(fnmatchcase(value, p) for value in values(item, name) for p in patterns)

    return lambda item: all(passes(item, f["Name"], f.get("Values", [])) for f in taken)
