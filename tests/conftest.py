import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

ROOT = Path(__file__).parent.parent

# Tests keep out of the user's cache, yet share compiled kernels from one run to the next.
os.environ.setdefault("GLADE_CACHE", str(ROOT / ".glade_cache"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = Path(os.environ.get("GLADE_TEST_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are absent; point GLADE_TEST_DATA at them")
    return folder
