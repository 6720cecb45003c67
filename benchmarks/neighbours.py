"""The inverted file that finds candidates, beside FAISS's fastest, on one core."""

import time
from collections.abc import Callable
from functools import partial

import faiss
import numpy as np

from benchmarks import lineage_cases as cases
from datakit.lineage.arrays import Bytes, Floats
from datakit.lineage.images.candidates import AS_IT_IS, VIEWS, descriptors
from datakit.lineage.images.pictures import Pictures
from datakit.lineage.neighbours import Neighbours
from datakit.runtime import limit_cores

_NEAREST, _CHECKED = 9, 1000


def _ours(known: Bytes, queries: Bytes) -> Floats:
    return Neighbours(known).nearest(queries, _NEAREST)[0]


def _faiss(centres: Bytes | None, known: Bytes, queries: Bytes) -> Floats:
    """Search byte codes in cells around the given centres, or around its own from k-means."""
    cells, size = int(2 * len(known) ** 0.5) if centres is None else len(centres), known.shape[1]
    coarse, exact = faiss.IndexFlatL2(size), faiss.ScalarQuantizer.QT_8bit_direct
    index = faiss.IndexIVFScalarQuantizer(coarse, size, cells, exact, faiss.METRIC_L2, False)
    if centres is None:
        index.nprobe, index.cp.niter, index.cp.max_points_per_centroid = 4, 4, 40
        index.train(known)
    else:
        coarse.add(centres)
        index.nprobe, index.is_trained = 6, True
    index.add(known)
    return np.asarray(index.search(queries, _NEAREST)[0])


def _compare(title: str, known: Bytes, queries: Bytes) -> None:
    checked = np.random.default_rng(0).choice(len(queries), _CHECKED, replace=False)
    farthest = faiss.knn(queries[checked], known, _NEAREST)[0][:, -1:]
    searches: dict[str, Callable[[Bytes, Bytes], Floats]] = {
        "datakit": _ours,
        "FAISS, same centres": partial(_faiss, Neighbours(known).centres),
        "FAISS, k-means": partial(_faiss, None),
    }
    print(f"{title}: {len(queries):,} queries among {len(known):,}")
    for name, search in searches.items():
        start = time.process_time()
        recall = (search(known, queries)[checked] <= farthest + 0.5).mean()
        print(f"  {name:<20} {time.process_time() - start:6.2f} s, recall {recall:.1%}")


def main() -> None:
    limit_cores(1)
    faiss.omp_set_num_threads(1)
    pictures = Pictures.read(cases.dataset("sign-mnist"))
    rows = np.arange(len(pictures))
    plain, many = (descriptors(pictures, rows, views) for views in (AS_IT_IS, VIEWS[:14]))
    _compare("Sign Language MNIST", plain, plain)
    _compare("Its turned and cropped views", plain, many)
    _compare("The views among themselves", many, many)


if __name__ == "__main__":
    main()
