"""Small helpers for messages."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 3] + "..."


def named(name: str, key: str | None) -> str:
    """A trigger or an asset, with a partition key if there is one."""
    return f"{name} [{key}]" if key else name
