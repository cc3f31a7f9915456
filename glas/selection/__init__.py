"""Choosing a penalty by held-out loss. `search.Search` does the job."""
