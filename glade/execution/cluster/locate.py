"""Finding which workers hold which partitions."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from glade.errors import GladeError, InputError
from glade.execution.cluster import remote
from glade.storage.partitions import PartitionedTable


@dataclass(frozen=True)
class Holder:
    """A worker that can read a partition, and where it finds it."""

    address: str
    threads: int
    memory_limit: int
    path: str


class Location:
    """A table's partitions on a cluster. A folder's name says which partition it is; copies are replicas."""

    def __init__(self, client: Any, patterns: list[str]) -> None:
        self._client, self._patterns = client, patterns
        self._identities: dict[str, str] = {}
        self._holders: dict[str, list[Holder]] = {}
        self.unmatched = self._search()
        self.names = sorted(self._holders)

    def _search(self) -> list[str]:
        """Ask every worker what it holds. Returns the patterns that none has a match for."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        if not workers:
            raise GladeError(f"the cluster at {self._client.scheduler.address} has no workers")
        answers = self._client.run(remote.find_tables, self._patterns, on_error="return")
        self._holders, matched = {}, set()
        # In a fixed order, so that the same cluster gives the same bits.
        for address in sorted(answers.keys() & workers, key=lambda address: str(workers[address]["name"])):
            if isinstance(answers[address], GladeError):
                raise answers[address]
            for pattern, path, identity in answers[address] if isinstance(answers[address], list) else ():
                name = Path(path).name
                if self._identities.setdefault(name, identity) != identity:
                    raise InputError(
                        f"the tables called {name} differ; give each partition a name of its own, "
                        "and make replicas by copying the folder"
                    )
                holder = Holder(
                    address, workers[address]["nthreads"], workers[address]["memory_limit"] or 0, path
                )
                if holder not in self._holders.setdefault(name, []):
                    self._holders[name].append(holder)
                matched.add(pattern)
        return [pattern for pattern in self._patterns if pattern not in matched]

    def search_again(self) -> None:
        if self._client.nthreads():
            self._search()
        else:
            self._holders = {}
        if lost := [name for name in self.names if name not in self._holders]:
            raise GladeError(f"a worker was lost, and no other holds the partition {', '.join(lost)}")

    def holders(self, partition: int) -> list[Holder]:
        return self._holders[self.names[partition]]

    def table(self) -> PartitionedTable:
        if len(set(self._identities.values())) < len(self._identities):
            raise InputError(f"among {', '.join(self.names)} is a renamed copy, which would count twice")
        futures = [
            self._client.submit(
                remote.outline, holder.path, self._identities[name], workers=holder.address, pure=False
            )
            for name in self.names
            for holder in self._holders[name][:1]
        ]
        return PartitionedTable(self._client.gather(futures))


def as_patterns(data: Any) -> list[str]:
    """The paths that `data` gives, if that is what it is."""
    items = data if isinstance(data, list | tuple) else [data]
    return list(map(os.fspath, items)) if all(isinstance(item, str | os.PathLike) for item in items) else []
