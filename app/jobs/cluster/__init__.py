"""Jobs on a Dask cluster.

The server's `executor` submits one task for each job. If the job is long, that task becomes the `leader`: it gives up
its slot and only tallies, while each `helper` worker prepares the same sampler from the request and draws blocks.
"""

from app.jobs.warm_up import warm_up


def dask_setup(worker: object) -> None:
    """For `dask worker --preload app.jobs.cluster`, which then joins the cluster with its kernels loaded."""
    warm_up()
