from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any


class Memo:
    """Results for texts seen before. It holds knowledge, so a copy or a pickle of it is empty."""

    def __init__(self) -> None:
        self.values: dict[Hashable, Any] = {}
        self.stamp: Any = None
        self.size = 50_000

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def fetch(self, keys: Sequence[Hashable], compute: Callable[[list[Any]], Iterable[Any]], stamp: Any) -> list[Any]:
        """Each key's value; `compute` gets the new keys, all at once. A new `stamp` forgets everything."""
        values = self.values if stamp == self.stamp else {}
        if new := list(dict.fromkeys(key for key in keys if key not in values)):
            values.update(zip(new, compute(new), strict=True))
        self.size = max(self.size, 2 * len(keys))
        self.values, self.stamp = {key: values[key] for key in keys} if len(values) > self.size else values, stamp
        return [values[key] for key in keys]
