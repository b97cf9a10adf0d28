"""What each worker of a Dask cluster holds, as one report."""

import dask.array as da
from distributed import Client, LocalCluster, wait

import memdig


def held_by(dask_worker):
    """Runs on a worker. Only the report travels back, never the data."""
    # `fast` is the part in memory. Reading the whole store would load spilled chunks back in.
    in_memory = getattr(dask_worker.data, "fast", dask_worker.data)
    return f"worker {dask_worker.name}", memdig.dig(dict(in_memory))


def cluster_report(client):
    return memdig.combine(dict(client.run(held_by).values()))


def local_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # no fixed port for its HTTP
    )


def main():
    with local_cluster() as cluster, Client(cluster) as client:
        samples = da.random.default_rng(0).random((4000, 500), chunks=(500, 500)).persist()
        wait(samples)
        print(cluster_report(client).tree(depth=2))


if __name__ == "__main__":
    main()
