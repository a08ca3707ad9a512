"""The kNN posterior beside other nearest-neighbour libraries."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import asmfw
from asmfw import Array
from asmfw.model.cases import TrainingCase
from asmfw.model.fitting import crop_round, make_scene
from asmfw_plugins.appearance.knn import KNN
from asmfw_plugins.correspondence.slice_landmarks import SliceLandmarks
from benchmarks.harness import Table, data

K = 80
TARGET = 5
STEPS = (1.0, 2.5)


def profiles(step: float) -> tuple[list[asmfw.Arrays], Array]:
    """Samples of all aortas but the last, and the candidates of one search of the last."""
    cases = list(asmfw.Cohort.open(data("abdomen-ct/aorta.csv")))
    shapes = SliceLandmarks().extend(
        {}, [TrainingCase(case, 1) for case in cases], asmfw.serial_map
    )
    samples, rng = [], np.random.default_rng(0)
    for case, shape in zip(cases, shapes, strict=True):
        scene = make_scene(crop_round(case.read_image(), shape.points), shape, step)
        samples.append(KNN().sample(asmfw.Example(scene, shape, case.read_label()), rng))
    return samples[:-1], scene.profiles(shape, 7, 5)


def peers(points: Array) -> dict[str, Callable[[Array], Array]]:
    """Exact searches that give the indices (queries, K) of the nearest points."""
    import faiss
    from pykdtree.kdtree import KDTree
    from scipy.spatial import cKDTree
    from sklearn.neighbors import NearestNeighbors

    flat = faiss.IndexFlatL2(points.shape[1])
    flat.add(points)
    searches = {
        "pykdtree": partial(KDTree(points).query, k=K, sqr_dists=True),
        "SciPy cKDTree": partial(cKDTree(points).query, k=K),
        "scikit-learn": NearestNeighbors(n_neighbors=K).fit(points).kneighbors,
        "faiss IndexFlatL2": partial(flat.search, k=K),
    }
    return {name: lambda queries, f=f: f(queries)[1] for name, f in searches.items()}


def fastest(work: Callable[[], Array], repeats: int) -> tuple[Array, float]:
    """The result, and the least processor time of several runs."""
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        result = work()
        seconds.append(time.process_time() - start)
    return result, min(seconds)


def compare(step: float) -> Table:
    samples, candidates = profiles(step)
    knn = KNN(k=K)
    state = knn.fit(samples, np.random.default_rng(0))
    ours, our_seconds = fastest(partial(knn.posterior, state, candidates), 4)
    points, queries = state["profiles"].reshape(-1, 7), candidates.reshape(-1, 7)
    on_boundary = np.arange(len(points)) % 3 == 1
    turned = [((it - state["centre"]) @ state["axes"]).astype("f4") for it in (points, queries)]

    rows = [{"Search": "asmfw knn", "µs a query": 1e6 * our_seconds / len(queries)}]
    for suffix, (known, asked) in {"": (points, queries), ", principal axes": turned}.items():
        searches = peers(known)
        with threadpool_limits(1):  # The peers' own OpenMP libraries have only now been loaded.
            for name, search in searches.items():
                nearest, seconds = fastest(partial(search, asked), 2)
                same = np.abs(on_boundary[nearest].mean(axis=1) - ours.ravel()) < 1e-6
                rows.append(
                    {
                        "Search": name + suffix,
                        "µs a query": 1e6 * seconds / len(queries),
                        f"asmfw is faster by (target {TARGET})": seconds / our_seconds,
                        "Same posterior, %": f"{100 * same.mean():.2f}",
                    }
                )
    method = (
        f"{len(points):,} training profiles of 7 samples from {len(samples)} real aortas, and the "
        f"{len(queries):,} candidates of one search of another. k = {K}, one thread, processor "
        "time, building the index excluded. asmfw turns profiles to their principal axes, which "
        "is in its time; each peer is also timed on profiles turned so. Posteriors differ where "
        "neighbours tie, to within rounding, for the last place."
    )
    if step != STEPS[0]:
        method = "The method is the same."
    return Table(f"Profiles sampled every {step:g} mm", method, rows)


def run() -> Iterator[Table]:
    yield from map(compare, STEPS)
