"""Jobs on a Dask cluster.

The server's `executor` submits one task for each job, the `leader`. If the job is long, the leader gives up its slot
and only tallies, while a `crew` of workers draws the blocks with copies of its sampler, which travels as a `parcel`.
"""

from app.jobs.warm_up import warm_up


def dask_setup(worker: object) -> None:
    """For `dask worker --preload app.jobs.cluster`, which then joins the cluster with its kernels loaded."""
    warm_up()
