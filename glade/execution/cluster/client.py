"""The engine's connection to a Dask cluster."""

import logging
import weakref
from typing import Any

from glade.errors import GladeError, InputError
from glade.execution.executor import Session
from glade.storage.importing import as_table
from glade.storage.table import Table

try:
    import distributed
except ImportError as missing:
    raise InputError("running on a cluster needs Dask: install glade with its 'dask' extra") from missing

from glade.execution.cluster.locate import Location, as_patterns
from glade.execution.cluster.session import ClusterSession

log = logging.getLogger("glade")

_CONNECT_SECONDS = 10


class Cluster:
    def __init__(self, cluster: Any) -> None:
        self._owned = not isinstance(cluster, distributed.Client)
        if not cluster:  # Dask would start a cluster of its own
            raise InputError("cluster must be a scheduler's address, such as tls://scheduler:8786")
        try:
            self._client = (
                distributed.Client(cluster, set_as_default=False, timeout=_CONNECT_SECONDS)
                if self._owned
                else cluster
            )
        except (OSError, ValueError, TypeError) as error:
            raise GladeError(f"cannot reach a Dask scheduler at {cluster}: {error}") from error
        self._locations: weakref.WeakKeyDictionary[Table, Location] = weakref.WeakKeyDictionary()

    def close(self) -> None:
        if self._owned:
            self._client.close()

    @property
    def workers(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def table(self, data: Any) -> Table:
        """The table folders that the workers find at these paths, as one table."""
        if isinstance(data, Table) and data in self._locations:
            return data
        location = Location(self._client, patterns) if (patterns := as_patterns(data)) else None
        if location is None or not location.names:
            local = as_table(data)  # perhaps source files, whose converted table the workers can see too
            if local.path is None:
                raise InputError("a cluster reads stored tables; write this with glade.import_table first")
            location = Location(self._client, [str(local.path)])
        if location.unmatched:
            raise InputError(f"no worker of the cluster has a table at {', '.join(location.unmatched)}")
        table = location.table()
        if len(location.names) > 1:
            log.info("found %d partitions, with %s rows", len(location.names), f"{table.rows:,}")
        self._locations[table] = location
        return table

    def session(self, table: Any) -> Session | None:
        """None for other data that a GLA brings along, such as a validation file, which is read locally."""
        return (
            ClusterSession(self._client, table, self._locations[table]) if table in self._locations else None
        )
